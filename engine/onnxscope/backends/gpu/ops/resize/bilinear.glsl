// x is [planes, rows, columns, inner], and y the same with other rows and columns. indices and weights hold the two taps
// of each column of y, and then of each row. An invocation walks down a strip of one column, and keeps the two lines of
// x that it last blended, since the next row mostly wants them too.

#include "ops/digits.glsl"

uniform uvec3 radix[3];  // y's inner, columns and strips
uniform ivec3 strides;   // of x's columns, rows and planes
uniform int rows;        // of y

// A sample with no weight is left out: 0 * inf would be a NaN that is not in the data.
y_t blend(vec2 weight, y_t first, y_t second) {
    return weight.x * (weight.x == 0.0 ? y_t(0) : first) + weight.y * (weight.y == 0.0 ? y_t(0) : second);
}

void kernel(int i) {
    ivec4 at = digits(i, radix);
    int columns = int(radix[1].x), width = columns * int(radix[0].x), top = at.z * STRIP;
    int target = (at.w * rows + top) * width + at.y * int(radix[0].x) + at.x;
    ivec2 sides = at.w * strides.z + indices[at.y] * strides.x + at.x, held = ivec2(-1);
    vec2 across = weights[at.y];
    y_t above = y_t(0), below = y_t(0);
    for (int row = top; row < min(top + STRIP, rows); row++, target += width) {
        ivec2 lines = indices[columns + row] * strides.y;
        if (lines.x != held.x) {
            above = lines.x == held.y ? below : blend(across, x[lines.x + sides.x], x[lines.x + sides.y]);
        }
        if (lines.y != held.y) below = blend(across, x[lines.y + sides.x], x[lines.y + sides.y]);
        held = lines;
        y[target] = blend(weights[columns + row], above, below);
    }
}
