#include "views/planes.glsl"

uniform ivec4 other_layout;
uniform int relative;

const float LARGEST = 3.402823466e38;

void kernel(int i) {
    ivec3 at = unflatten(i, dims);
    float a = x[locate(x_layout, at)], b = other[locate(other_layout, at)];
    precise float gap = abs(b - a);
    if (relative != 0) gap = a == 0.0 ? float(gap > 0.0) : gap / abs(a);
    if (is_finite(a) && is_finite(b)) {
        y[i] = is_finite(gap) ? gap : LARGEST;
    } else if (floatBitsToUint(a) == floatBitsToUint(b) || (is_nan(a) && is_nan(b))) {
        y[i] = 0.0;
    } else {
        y[i] = is_nan(a) || is_nan(b) ? NAN : INF;
    }
}
