// Each invocation makes WIDTH neighbouring elements. An operand is loaded as a vector of that many, which its LANE
// indexes, or as the one scalar that serves them all, and then its LANE is empty.

#include "ops/math/all.glsl"

uniform int dims[RANK];
uniform int strides[OPERANDS * RANK];
uniform vec4 p;

int offset_of(int operand, int i) {
    int at = 0;
    for (int axis = RANK - 1; axis > 0; axis--) {
        int rest = i / dims[axis];
        at += (i - rest * dims[axis]) * strides[operand * RANK + axis];
        i = rest;
    }
    return at + i * strides[operand * RANK];
}

void kernel(int i) {
    source0_t v0 = source0[offset_of(0, i)];
#if OPERANDS > 1
    source1_t v1 = source1[offset_of(1, i)];
#endif
#if OPERANDS > 2
    source2_t v2 = source2[offset_of(2, i)];
#endif
#if OPERANDS > 3
    source3_t v3 = source3[offset_of(3, i)];
#endif
#if OPERANDS > 4
    source4_t v4 = source4[offset_of(4, i)];
#endif
    target_t results;
    for (int lane = 0; lane < WIDTH; lane++) {
        x0_t a = v0 LANE0;
#if OPERANDS > 1
        x1_t b = v1 LANE1;
#endif
#if OPERANDS > 2
        x2_t c = v2 LANE2;
#endif
#if OPERANDS > 3
        x3_t d = v3 LANE3;
#endif
#if OPERANDS > 4
        x4_t e = v4 LANE4;
#endif
        precise y_t result = y_t(EXPRESSION);
#if WIDTH > 1
        results[lane] = result;
#else
        results = result;
#endif
    }
    target[i] = results;
}
