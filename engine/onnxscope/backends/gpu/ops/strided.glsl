// In each pair, .x is the source's and .y the target's.

uniform int dims[RANK];
uniform ivec2 strides[RANK];
uniform ivec2 offsets;

void kernel(int i) {
    ivec2 at = offsets;
    for (int axis = RANK - 1; axis > 0; axis--) {
        int rest = i / dims[axis];
        at += (i - rest * dims[axis]) * strides[axis];
        i = rest;
    }
    at += i * strides[0];
    y[at.y] = x[at.x];
}
