// picks holds a table for each resized axis: the source index of every output index, or -1 for none.

uniform int dims[RANK];
uniform int strides[RANK];
uniform int tables[RANK];  // Where the axis's table starts, or -1 if it has none.

void kernel(int i) {
    int source = 0;
    int rest = i;
    bool filled = false;
    for (int axis = RANK - 1; axis >= 0; axis--) {
        int outer = rest / dims[axis];
        int at = rest - outer * dims[axis];
        rest = outer;
        if (tables[axis] >= 0) at = picks[tables[axis] + at];
        filled = filled || at < 0;
        source += at * strides[axis];
    }
    if (filled) y[i] = fill[0];
    else y[i] = x[source];
}
