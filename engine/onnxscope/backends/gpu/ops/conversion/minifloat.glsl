// The floats of 8 bits or fewer, whose values are held as float32.

#include "rounding.glsl"
#include "ops/math/ieee.glsl"

// The format is its number of fraction bits, its least normal value, its largest value, and what stands for more than
// that: the largest again, infinity or NaN.
float to_minifloat(float x, vec4 format) {
    int fraction_bits = int(format.x);
    uint size = magnitude_bits(x), least = floatBitsToUint(format.y);
    int unit = int(least >> 23) - 127 - fraction_bits;  // The format's denormals are the multiples of 2^unit.
    float denormal = scaled(roundEven(scaled(abs(x), -unit)), unit);
    size = size < least ? floatBitsToUint(denormal) : round_low_bits(size, 23 - fraction_bits);
    if (size > floatBitsToUint(format.z)) size = floatBitsToUint(format.w);
    return copysign(is_nan(x) ? NAN : uintBitsToFloat(size), x);
}

float unsigned_zero(float x) { return uintBitsToFloat(is_zero(x) ? 0u : floatBitsToUint(x)); }
float without_inf(float x) { return is_inf(x) ? NAN : x; }
float without_nan(float x) { return is_nan(x) ? copysign(0.0, -x) : x; }

// float8e8m0 has the powers of two from 2^−127, a denormal, to 2^127. A fraction of `threshold` or more rounds up.
float to_power_of_two(float x, float threshold, bool saturating) {
    const uint least = 0x00400000u, largest = 0x7f000000u;
    uint size = clamp(magnitude_bits(x), least, largest);
    if (is_nan(x) || (!saturating && size != magnitude_bits(x))) return NAN;
    bool denormal = size < 2u * least;
    uint unit = denormal ? least : 2u * least, fraction = size & (unit - 1u);
    return uintBitsToFloat(size - fraction + (float(fraction) >= threshold * float(unit) ? unit : 0u));
}
