// x is (outer, extent, inner) and y is (outer, positions, pieces, inner).
// A piece takes every pieces-th tap of its window, so that neighbouring invocations read neighbouring elements.

#include "ops/monoid.glsl"

uniform int extent, inner, pieces, count;
uniform int taps, positions, stride, dilation, pad;
uniform vec4 p;

#if GIVEN > 0
given0_t b;
#endif
#if GIVEN > 1
given1_t c;
#endif

y_t term(int index, int at) {
    x_t a = x[at];
    precise y_t result = y_t(TERM);
    return result;
}

void kernel(int item) {
    int row = item / inner, column = item - row * inner;
    int window = row / pieces, piece = row - window * pieces;
    int outer = window / positions, position = window - outer * positions;
#if GIVEN > 0
    b = given0[window * inner + column];
#endif
#if GIVEN > 1
    c = given1[window * inner + column];
#endif
    y_t a = identity();
    for (int tap = piece; tap < taps; tap += pieces) {
        int index = position * stride - pad + tap * dilation;
        if (index >= 0 && index < extent) a = combine(a, term(index, (outer * extent + index) * inner + column));
    }
    precise y_t result = y_t(FINISH);
    y[item] = result;
}
