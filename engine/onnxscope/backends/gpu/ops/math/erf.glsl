// The error function and its complement, each from erf_near for |x| < 1 and from erfc_far for x >= 1.

#include "ops/math/exponential.glsl"

// The float polynomials interpolate at Chebyshev's nodes, to 2e-8.
float erf_near(float x) {
    float z = x * x, sum = -0.026854212 + z * (0.00518908742 + z * (-0.00080168643 + z * 7.87587511e-05));
    return x * (1.12837917 + z * (-0.376126267 + z * (0.112835947 + z * sum)));
}

float erfc_far(float x) {
    x = min(x, 10.5);
    float t = 2.0 / (2.0 + x), sum = 0.0589888649 + t * (0.0854756382 + t * (-0.228695609 + t * 0.0943097007));
    return ieee_exp(-x * x) * t * (0.28209737 + t * (0.282060618 + t * (0.246788448 + t * (0.179561695 + t * sum))));
}

// Taylor's series.
double erf_near(double x) {
    double sum = 0.0lf;
    for (int n = 18; n > 0; n--) sum = (sum + 1.0lf / (2 * n + 1)) * (-1.0lf / n) * x * x;
    return 1.1283791670955126lf * x * (1.0 + sum);
}

// erfc x is x/π times the integral of exp(−x² − t²) / (x² + t²) over all t. The trapezoid rule with a step of 1/2 gives
// that to 1e-17, once the poles at ±ix are allowed for.
double erfc_far(double x) {
    x = min(x, 28.0lf);
    double sum = 0.0lf, weight = 1.0lf, ratio = 0.7788007830714049lf;  // exp(−1/4)
    for (int n = 1; n <= 12; n++) {
        weight *= ratio;
        ratio *= 0.6065306597126334lf;  // exp(−1/2)
        sum += weight / (x * x + 0.25lf * n * n);
    }
    double poles = x < 6.28 ? 2.0 / expm1(12.566370614359172lf * x) : 0.0lf;
    return ieee_exp(-x * x) * 0.3183098861837907lf * (0.5 / x + x * sum) - poles;
}

float erf(float x) { return is_nan(x) ? x : copysign(abs(x) < 1.0 ? erf_near(x) : 1.0 - erfc_far(abs(x)), x); }
double erf(double x) { return is_nan(x) ? x : copysign(abs(x) < 1.0 ? erf_near(x) : 1.0 - erfc_far(abs(x)), x); }

float erfc(float x) {
    float far = erfc_far(abs(x));
    return is_nan(x) ? x : abs(x) < 1.0 ? 1.0 - erf_near(x) : x < 0.0 ? 2.0 - far : far;
}

double erfc(double x) {
    double far = erfc_far(abs(x));
    return is_nan(x) ? x : abs(x) < 1.0 ? 1.0 - erf_near(x) : x < 0.0 ? 2.0 - far : far;
}
