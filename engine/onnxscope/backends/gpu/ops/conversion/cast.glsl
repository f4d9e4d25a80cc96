// pointwise.glsl with conversions that round once. A value on its way to a narrower float is first rounded to odd: its
// last bit is set if it lost any, so that the second rounding cannot mistake it for a tie.

#include "ops/conversion/minifloat.glsl"

float odd_float(double x) {
    precise float near = float(x);
    precise double back = double(near);
    if (!is_finite(x) || back == x) return near;
    return uintBitsToFloat((floatBitsToUint(near) - uint(abs(back) > abs(x))) | 1u);
}

// A 64-bit integer from its two words, the high one already converted.
double nearest_double(double high, uint low) {
    precise double sum = high * 4294967296.0 + double(low);
    return sum;
}

double odd_double(double high, uint low) {
    bool inexact = abs(high) > 1048576.0 && (low & 0x7ffu) != 0u;
    return nearest_double(high, inexact ? (low & ~0x7ffu) | 0x800u : low);
}

#include "ops/elementwise/pointwise.glsl"
