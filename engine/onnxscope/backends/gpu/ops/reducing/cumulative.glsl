// x and y are (outer, extent, inner). One invocation walks one piece of the axis, in order.

#include "ops/common/monoid.glsl"

uniform int extent, inner, pieces, span;
uniform int exclusive, reverse;

void kernel(int item) {
    int row = item / inner, column = item - row * inner;
    int outer = row / pieces, first = (row - outer * pieces) * span;
    int count = min(span, extent - first);
    y_t total = identity();
    for (int i = 0; i < count; i++) {
        int at = (outer * extent + first + (reverse != 0 ? count - 1 - i : i)) * inner + column;
        y_t before = total;
        total = combine(total, x[at]);
        y_t result = exclusive != 0 ? before : total;
#if CARRIED
        result = combine(carry[item], result);
#endif
        y[at] = result;
    }
}
