// In each pair, .x is the source's and .y the target's.

uniform int dims[RANK];
uniform ivec2 strides[RANK];
uniform ivec2 offsets;
uniform ivec2 lines;  // If TURN, the strides between the four vectors of a 4 x 4 block, which is transposed.

void kernel(int i) {
    ivec2 at = offsets;
    for (int axis = RANK - 1; axis > 0; axis--) {
        int rest = i / dims[axis];
        at += (i - rest * dims[axis]) * strides[axis];
        i = rest;
    }
    at += i * strides[0];
#if TURN
    uvec4 a = x[at.x], b = x[at.x + lines.x], c = x[at.x + 2 * lines.x], d = x[at.x + 3 * lines.x];
    for (int k = 0; k < 4; k++) y[at.y + k * lines.y] = uvec4(a[k], b[k], c[k], d[k]);
#else
    y[at.y] = x[at.x];
#endif
}
