// Sine and cosine of any finite number. The angle is reduced exactly, by multiplying it with 2/π a digit at a time.

#include "ops/math/ieee.glsl"

// In base 2^24, from the point.
const int TWO_OVER_PI[48] = int[](
    0xa2f983, 0x6e4e44, 0x1529fc, 0x2757d1, 0xf534dd, 0xc0db62, 0x95993c, 0x439041, 0xfe5163, 0xabdebb, 0xc561b7,
    0x246e3a, 0x424dd2, 0xe00649, 0x2eea09, 0xd1921c, 0xfe1deb, 0x1cb129, 0xa73ee8, 0x8235f5, 0x2ebb44, 0x84e99c,
    0x7026b4, 0x5f7e41, 0x3991d6, 0x398353, 0x39f49c, 0x845f8b, 0xbdf928, 0x3b1ff8, 0x97ffde, 0x05980f, 0xef2f11,
    0x8b5a0a, 0x6d1f6d, 0x367ecf, 0x27cb09, 0xb74f46, 0x3f669e, 0x5fea2d, 0x7527ba, 0xc7ebe5, 0xf17b3d, 0x0739f7,
    0x8a5292, 0xea6bfb, 0x5fb11f, 0x8d5d08
);
const double HALF_PI = 1.5707963267948966lf;

// An angle in quarter turns: .x is whole and matters modulo 4, and .y is within ±1/2.
dvec2 add_quarters(dvec2 angle, double quarters) {
    precise double within = quarters - 4.0 * roundEven(0.25 * quarters), whole = roundEven(within + angle.y);
    precise dvec2 sum = dvec2(angle.x + whole, within - whole + angle.y);
    return sum;
}

// sin(x + quadrant × π/2)
float sine(float x, int quadrant) {
    dvec2 angle = dvec2(0.0lf);
    double rest = double(x);
    for (int k = 0; k < 8; k++) {
        rest *= 1.0lf / 16777216;
        angle = add_quarters(angle, rest * double(TWO_OVER_PI[k]));
    }
    quadrant += int(angle.x);
    float r = float(angle.y * HALF_PI), z = -r * r;
    float odd = r + r * z * (1.0 / 6 + z * (1.0 / 120 + z * (1.0 / 5040 + z * (1.0 / 362880))));
    float even = 1.0 + z * (1.0 / 2 + z * (1.0 / 24 + z * (1.0 / 720 + z * (1.0 / 40320 + z * (1.0 / 3628800)))));
    float y = (quadrant & 1) == 0 ? odd : even;
    return !is_finite(x) ? NAN : (quadrant & 2) == 0 ? y : -y;
}

double sine(double x, int quadrant) {
    // Digits before the first only add whole turns.
    int first = clamp((int(magnitude_bits(x) >> 20) - 1077) / 24, 0, 40);
    dvec2 angle = dvec2(0.0lf);
    double rest = scaled(x, -24 * first);
    for (int k = 0; k < 8; k++) {
        rest *= 1.0lf / 16777216;
        precise double digit = double(TWO_OVER_PI[first + k]), upper = upper_half(rest), lower = rest - upper;
        angle = add_quarters(add_quarters(angle, upper * digit), lower * digit);
    }
    quadrant += int(angle.x);
    bool odd = (quadrant & 1) == 0;
    double r = abs(x) < 0.75 ? x : angle.y * HALF_PI, sum = 1.0lf;
    for (int n = 16; n > 0; n -= 2) sum = 1.0 - sum * r * r * (odd ? 1.0lf / (n * (n + 1)) : 1.0lf / (n * (n - 1)));
    double y = odd ? r * sum : sum;
    return !is_finite(x) ? DOUBLE_NAN : (quadrant & 2) == 0 ? y : -y;
}

float ieee_sin(float x) { return is_zero(x) ? x : sine(x, 0); }
double ieee_sin(double x) { return is_zero(x) ? x : sine(x, 0); }
float ieee_cos(float x) { return sine(x, 1); }
double ieee_cos(double x) { return sine(x, 1); }
