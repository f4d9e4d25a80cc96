// Exponentials, logarithms and what is made of them.

#include "ops/math/ieee.glsl"

// ln 2 in two parts, the first so short that its product with an exponent is exact.
const vec2 LN2 = vec2(0.693359375, -2.12194440e-4);
// NVIDIA's compiler moves a double literal by a unit in the last place, so this is built from bits that it cannot fold.
#define DOUBLE_LN2 dvec2(packDouble2x32(uvec2(0xfee00000u + gl_WorkGroupID.z, 0x3fe62e42u)), 1.9082149292705877e-10lf)

// exp(x) = (1 + result) × 2^n, by Taylor's series. x is clamped to just past where exp overflows and underflows.
float exp_fraction(float x, out int n) {
    x = clamp(x, -105.0, 89.0);
    float whole = roundEven(x * 1.44269504);
    precise float r = x - whole * LN2.x - whole * LN2.y;
    n = int(whole);
    float sum = 1.0 / 120 + r * (1.0 / 720 + r * (1.0 / 5040));
    return r + r * r * (1.0 / 2 + r * (1.0 / 6 + r * (1.0 / 24 + r * sum)));
}

// The same for exp(x + low), where low is what x had no room for.
double exp_fraction(double x, double low, out int n) {
    x = clamp(x, -750.0lf, 710.0lf);
    double whole = roundEven(x * 1.4426950408889634lf);
    precise double r = (x - whole * DOUBLE_LN2.x) + (low - whole * DOUBLE_LN2.y);
    n = int(whole);
    double sum = 1.0lf / 3628800 + r * (1.0lf / 39916800 + r * (1.0lf / 479001600 + r * (1.0lf / 6227020800.0lf)));
    sum = 1.0lf / 720 + r * (1.0lf / 5040 + r * (1.0lf / 40320 + r * (1.0lf / 362880 + r * sum)));
    return r + r * r * (1.0lf / 2 + r * (1.0lf / 6 + r * (1.0lf / 24 + r * (1.0lf / 120 + r * sum))));
}

float ieee_exp(float x) {
    int n;
    float fraction = exp_fraction(x, n);
    return is_nan(x) ? x : scaled(1.0 + fraction, n);
}

double ieee_exp(double x) {
    int n;
    double fraction = exp_fraction(x, 0.0lf, n);
    return is_nan(x) ? x : scaled(1.0 + fraction, n);
}

float expm1(float x) {
    int n;
    float fraction = exp_fraction(max(x, -20.0), n);
    precise float y = scaled(fraction + (1.0 - scaled(1.0, -n)), n);
    return is_nan(x) || is_zero(x) ? x : y;
}

double expm1(double x) {
    int n;
    double fraction = exp_fraction(max(x, -40.0lf), 0.0lf, n);
    precise double y = scaled(fraction + (1.0 - scaled(1.0lf, -n)), n);
    return is_nan(x) || is_zero(x) ? x : y;
}

// With x = m × 2^n and m near 1, log m = 2 atanh s for s = (m − 1) / (m + 1), whose series converges fast.
float ieee_log(float x) {
    bool denormal = magnitude_bits(x) < 0x00800000u;
    int word = floatBitsToInt(denormal ? float(magnitude_bits(x)) : x), shift = (word - 0x3f3504f3) >> 23;
    precise float f = intBitsToFloat(word - (shift << 23)) - 1.0, s = f / (f + 2.0), z = s * s;
    precise float near = f - s * (f - z * (2.0 / 3 + z * (2.0 / 5 + z * (2.0 / 7 + z * (2.0 / 9)))));
    float n = float(shift - (denormal ? 149 : 0));
    precise float y = n * LN2.x + (near + n * LN2.y);
    return is_zero(x) ? -INF : signbit(x) ? NAN : is_finite(x) ? y : x;
}

// The logarithm of a positive, finite x as a sum of two doubles, since pow magnifies its error up to 700 times.
dvec2 long_log(double x) {
    bool denormal = magnitude_bits(x) < 0x00100000u;
    uvec2 words = unpackDouble2x32(denormal ? scaled(x, 54) : x);
    int shift = (int(words.y) - 0x3fe6a09e) >> 20;
    precise double f = packDouble2x32(uvec2(words.x, words.y - uint(shift << 20))) - 1.0, s = f / (f + 2.0), z = s * s;
    precise double s_low = (f - 2.0 * s - s * f - product_error(s, f)) * (0.5 - 0.5 * s);
    double sum = 2.0lf / 15 + z * (2.0lf / 17 + z * (2.0lf / 19 + z * (2.0lf / 21 + z * (2.0lf / 23))));
    sum = 2.0lf / 9 + z * (2.0lf / 11 + z * (2.0lf / 13 + z * sum));
    sum = 2.0lf / 3 + z * (2.0lf / 5 + z * (2.0lf / 7 + z * sum));
    double n = double(shift - (denormal ? 54 : 0));
    precise double head = n * DOUBLE_LN2.x + 2.0 * s, lost = n * DOUBLE_LN2.x - head + 2.0 * s;
    precise double tail = lost + n * DOUBLE_LN2.y + 2.0 * s_low * (1.0 + z) + s * z * sum;
    precise dvec2 y = dvec2(head + tail, head - (head + tail) + tail);
    return y;
}

double ieee_log(double x) {
    return is_zero(x) ? -DOUBLE_INF : signbit(x) ? DOUBLE_NAN : is_finite(x) ? long_log(x).x : x;
}

// The second term puts back what rounding 1 + x lost.
float log1p(float x) {
    precise float u = 1.0 + x, y = ieee_log(u) + (is_finite(u) && u > 0.0 ? (x - (u - 1.0)) / u : 0.0);
    return is_zero(x) ? x : y;
}

double log1p(double x) {
    precise double u = 1.0 + x, y = ieee_log(u) + (is_finite(u) && u > 0.0 ? (x - (u - 1.0)) / u : 0.0lf);
    return is_zero(x) ? x : y;
}

double ieee_pow(double x, double y) {
    if (is_zero(y) || (!is_nan(x) && x == 1.0)) return 1.0lf;
    if (is_nan(x) || is_nan(y)) return DOUBLE_NAN;
    y = clamp(y, -1e300lf, 1e300lf);  // as good as infinite, and even
    bool whole = floor(y) == y, odd = whole && floor(0.5 * y) != 0.5 * y, ordinary = is_finite(x) && !is_zero(x);
    if (ordinary && signbit(x) && !whole) return DOUBLE_NAN;
    dvec2 logarithm = long_log(abs(x));
    precise double high = y * logarithm.x, low = product_error(y, logarithm.x) + y * logarithm.y;
    int n;
    double fraction = exp_fraction(high, abs(high) < 750.0 ? low : 0.0lf, n);
    double size = ordinary ? scaled(1.0 + fraction, n) : is_zero(x) == signbit(y) ? DOUBLE_INF : 0.0lf;
    // A cast to an integer would turn a last-place error in 3^2 or 121^0.5 into a whole one.
    bool nearly_whole = whole || abs(size - roundEven(size)) <= size * 2.3e-16lf;
    if (nearly_whole && y > 0.0 && floor(x) == x) size = roundEven(size);
    return odd ? copysign(size, x) : size;
}

float ieee_pow(float x, float y) { return float(ieee_pow(double(x), double(y))); }

float ieee_tanh(float x) {
    float e = expm1(2.0 * min(abs(x), 10.0));
    return is_nan(x) ? x : copysign(abs(x) > 9.0 ? 1.0 : min(e / (e + 2.0), 1.0), x);
}

double ieee_tanh(double x) {
    double e = expm1(2.0 * min(abs(x), 20.0lf));
    return is_nan(x) ? x : copysign(e / (e + 2.0), x);
}

float sigmoid(float x) {
    float e = ieee_exp(-abs(x));
    return is_nan(x) ? x : (x < 0.0 ? e : 1.0) / (1.0 + e);
}

double sigmoid(double x) {
    double e = ieee_exp(-abs(x));
    return is_nan(x) ? x : (x < 0.0 ? e : 1.0lf) / (1.0 + e);
}
