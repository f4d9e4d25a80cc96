// x is [planes, rows, columns, inner], and y the same with other rows and columns. indices and weights hold the two
// taps of each column of y, and then of each row. An invocation walks down a strip of y that is WIDTH elements wide. It
// keeps the two lines of x that it last blended, since the next row mostly wants them too.

#include "ops/common/digits.glsl"

uniform uvec3 radix[3];  // strips across, strips down, planes
uniform uvec3 inner;
uniform ivec2 strides;   // of x's rows and planes
uniform ivec2 size;      // y's columns and rows

ivec4 left, right;
vec4 left_weight, right_weight;

// A sample with no weight is left out: 0 * inf would be a NaN that is not in the data.
vec4 weighted(vec4 weight, vec4 value) { return weight * mix(value, vec4(0), equal(weight, vec4(0))); }

vec4 samples(ivec4 at) { return vec4(x[at.x], x[at.y], x[at.z], x[at.w]); }

vec4 line(int start) {
    return weighted(left_weight, samples(start + left)) + weighted(right_weight, samples(start + right));
}

void kernel(int i) {
    ivec4 at = digits(i, radix);
    for (int k = 0; k < 4; k++) {
        int place = at.x * WIDTH + k % WIDTH, column = quotient(place, inner);
        ivec2 sides = at.z * strides.y + place + (indices[column] - column) * int(inner.x);
        left[k] = sides.x, right[k] = sides.y;
        left_weight[k] = weights[column].x, right_weight[k] = weights[column].y;
    }
    ivec2 held = ivec2(-1);
    vec4 above = vec4(0), below = vec4(0);
    for (int row = at.y * STRIP; row < min((at.y + 1) * STRIP, size.y); row++) {
        ivec2 starts = indices[size.x + row] * strides.x;
        vec2 weight = weights[size.x + row];
        if (starts.x != held.x) above = starts.x == held.y ? below : line(starts.x);
        if (starts.y != held.y) below = line(starts.y);
        held = starts;
        vec4 result = weighted(weight.xxxx, above) + weighted(weight.yyyy, below);
        y[(at.z * size.y + row) * int(radix[0].x) + at.x] = y_t(result);
    }
}
