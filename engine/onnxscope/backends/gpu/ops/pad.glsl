// Along each axis, `kept` source elements appear in y from the position `before` on.

const int CONSTANT = 0, REFLECT = 1, EDGE = 2, WRAP = 3;

uniform int mode;
uniform int dims[RANK];
uniform int before[RANK];
uniform int kept[RANK];
uniform int strides[RANK];
uniform int offset;

// Which of n elements stands at a position outside them.
int stand_in(int at, int n) {
    if (mode == REFLECT) return at < 0 ? -at : 2 * (n - 1) - at;
    if (mode == EDGE) return at < 0 ? 0 : n - 1;
    return at < 0 ? n - 1 - (-at - 1) % n : at % n;
}

void kernel(int i) {
    int source = offset;
    int rest = i;
    bool filled = false;
    for (int axis = RANK - 1; axis >= 0; axis--) {
        int outer = rest / dims[axis];
        int at = rest - outer * dims[axis] - before[axis];
        rest = outer;
        if (at < 0 || at >= kept[axis]) {
            if (mode == CONSTANT) filled = true;
            else at = stand_in(at, kept[axis]);
        }
        source += at * strides[axis];
    }
    if (filled) y[i] = fill[0];
    else y[i] = x[source];
}
