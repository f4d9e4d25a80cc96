// Classification by bits, which no optimiser sees through, and correctly rounded division and square root.

#define DOUBLE_INF packDouble2x32(uvec2(0u, 0x7ff00000u))
#define DOUBLE_NAN packDouble2x32(uvec2(0u, 0x7ff80000u))

// The high word, with a sticky bit for the low one.
uint magnitude_bits(double x) {
    uvec2 words = unpackDouble2x32(x);
    return (words.y & 0x7fffffffu) | min(words.x, 1u);
}

bool is_nan(double x) { return magnitude_bits(x) > 0x7ff00000u; }
bool is_finite(double x) { return magnitude_bits(x) < 0x7ff00000u; }
bool is_inf(float x) { return magnitude_bits(x) == 0x7f800000u; }
bool is_inf(double x) { return magnitude_bits(x) == 0x7ff00000u; }
bool is_zero(float x) { return magnitude_bits(x) == 0u; }
bool is_zero(double x) { return magnitude_bits(x) == 0u; }
bool signbit(float x) { return floatBitsToInt(x) < 0; }
bool signbit(double x) { return unpackDouble2x32(x).y >= 0x80000000u; }
double nan_max(double a, double b) { return is_nan(a) || (!is_nan(b) && a > b) ? a : b; }
double nan_min(double a, double b) { return is_nan(a) || (!is_nan(b) && a < b) ? a : b; }

float copysign(float size, float like) {
    return uintBitsToFloat(magnitude_bits(size) | (floatBitsToUint(like) & 0x80000000u));
}

double copysign(double size, double like) {
    uvec2 words = unpackDouble2x32(size);
    return packDouble2x32(uvec2(words.x, (words.y & 0x7fffffffu) | (unpackDouble2x32(like).y & 0x80000000u)));
}

// x × 2^n, for n up to twice the exponent's range. It overflows and underflows as a product does.
float scaled(float x, int n) {
    precise float y = x * intBitsToFloat(((n >> 1) + 127) << 23) * intBitsToFloat((n - (n >> 1) + 127) << 23);
    return y;
}

double scaled(double x, int n) {
    uvec2 high = uvec2(ivec2(n >> 1, n - (n >> 1)) + 1023) << 20;
    precise double y = x * packDouble2x32(uvec2(0u, high.x)) * packDouble2x32(uvec2(0u, high.y));
    return y;
}

// The leading 26 bits, so that the product of two such halves is exact.
double upper_half(double x) { return packDouble2x32(unpackDouble2x32(x) & uvec2(0xf8000000u, 0xffffffffu)); }

// What the rounded product a × b leaves out. GLSL's fma need not be fused, and on Mesa it is not.
double product_error(double a, double b) {
    precise double a1 = upper_half(a), a2 = a - a1, b1 = upper_half(b), b2 = b - b1;
    precise double error = (a1 * b1 - a * b) + a1 * b2 + a2 * b1 + a2 * b2;
    return error;
}

// No quotient of two normal floats is within 2^-49 of a rounding boundary, and this errs by 2^-52. It is a product so
// that no compiler narrows it back to the driver's approximate division.
float ieee_div(float a, float b) {
    precise double quotient = double(a) * (1.0lf / double(b));
    return float(quotient);
}

double ieee_div(double a, double b) {
    precise double quotient = a / b;
    return quotient;
}

float ieee_sqrt(float x) {
    precise float root = sqrt(x);
    precise double refined = double(root) + (double(x) - double(root) * double(root)) * double(0.5 / root);
    return signbit(x) && !is_zero(x) ? NAN : is_finite(x) && root > 0.0 ? float(refined) : x;
}

double ieee_sqrt(double x) { return signbit(x) && !is_zero(x) ? DOUBLE_NAN : is_finite(x) ? sqrt(x) : x; }
