// pointwise.glsl with functions on the first operand's type, which is float or double.

#include "ops/math/all.glsl"

#define real x0_t

const real ZERO = real(0), ONE = real(1), PI = real(3.141592653589793lf);

// Optimisers turn !(a < b) into a >= b, which NaN makes untrue.
bool ordered(real a, real b) { return !is_nan(a) && !is_nan(b); }

real nan_clamp(real x, real low, real high) { return nan_min(nan_max(x, low), high); }

// The angle of the point (x, y), for y >= 0. Halving it twice leaves an argument under 0.2 for the series.
real angle_of(real y, real x) {
    bool steep = y > abs(x);
    real ratio = ieee_div(steep ? abs(x) : y, steep ? y : abs(x));
    real t = ratio / (ONE + sqrt(ONE + ratio * ratio));
    t /= ONE + sqrt(ONE + t * t);
    real sum = ZERO;
    for (int n = 23; n > 0; n -= 2) sum = ONE / n - sum * t * t;
    real angle = ratio < 1e-9 ? ratio : 4.0 * t * sum;
    if (steep) angle = 0.5 * PI - angle;
    return !ordered(x, y) ? real(NAN) : x < ZERO ? PI - angle : angle;
}

// The other side of a right triangle whose hypotenuse is 1.
real other_side(real x) {
    precise real square = (ONE - x) * (ONE + x);
    return ieee_sqrt(square);
}

// exp(x) / 2, which is still finite for a while after exp(x) is not.
real half_exp(real x) {
    precise real root = ieee_exp(0.5 * x), y = 0.5 * root * root;
    return y;
}

real ieee_sinh(real x) {
    real e = expm1(abs(x));
    return copysign(abs(x) > 20.0 ? half_exp(abs(x)) : 0.5 * (e + e / (e + ONE)), x);
}

real ieee_cosh(real x) {
    real e = ieee_exp(abs(x));
    return abs(x) > 20.0 ? half_exp(abs(x)) : 0.5 * (e + ONE / e);
}

real log_of_twice(real x) { return ieee_log(x) + real(0.6931471805599453lf); }

real ieee_asinh(real x) {
    real size = abs(x);
    return copysign(size > 1e9 ? log_of_twice(size) : log1p(size + x * x / (ONE + sqrt(ONE + x * x))), x);
}

real ieee_acosh(real x) {
    precise real t = x - ONE;
    return x < ONE ? real(NAN) : x > 1e9 ? log_of_twice(x) : log1p(t + ieee_sqrt(t * (t + 2.0)));
}

real ieee_atanh(real x) { return copysign(0.5 * log1p(ieee_div(2.0 * abs(x), ONE - abs(x))), x); }

real softplus(real x) { return nan_max(x, ZERO) + log1p(ieee_exp(-abs(x))); }

// Neither form adds 1 to a number near −1, so the negative tail keeps its digits.
real gelu(real x) { return 0.5 * x * erfc(x * real(-0.7071067811865476lf)); }
real gelu_tanh(real x) { return x * sigmoid(real(1.5957691216057308lf) * (x + real(0.044715lf) * x * x * x)); }

// C's fmod, by long division, whose every subtraction is exact. It takes at most 4,200 iterations.
double truncated_mod(real a, real b) {
    precise double rest = abs(double(a)), least = abs(double(b)), multiple = least;
    if (!is_finite(a) || is_nan(b) || least == 0.0) return DOUBLE_NAN;
    while (multiple + multiple <= rest) multiple += multiple;
    for (; rest >= least; multiple *= 0.5) {
        if (rest >= multiple) rest -= multiple;
    }
    return copysign(rest, double(a));
}

double floored_mod(real a, real b) {
    double rest = truncated_mod(a, b);
    return is_zero(rest) ? copysign(0.0lf, double(b)) : signbit(rest) == signbit(b) ? rest : rest + double(b);
}

#include "ops/elementwise/pointwise.glsl"
