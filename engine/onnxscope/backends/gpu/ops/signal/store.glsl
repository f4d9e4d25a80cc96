// From (outer, inner, size) complex doubles to (outer, bins, inner, parts).

#include "ops/math/ieee.glsl"

uniform int inner, parts, size, bins, divisor;

void kernel(int item) {
    int row = item / inner, column = item - row * inner;
    int outer = row / bins;
    dvec2 value = x[(outer * inner + column) * size + row - outer * bins] / double(divisor);
    // Which parts an inf or a NaN reaches depends on the algorithm, so both become NaN, as on the CPU.
    if (!is_finite(value.x) || !is_finite(value.y)) value = dvec2(DOUBLE_NAN);
    y[item * parts] = y_t(value.x);
    if (parts == 2) y[item * 2 + 1] = y_t(value.y);
}
