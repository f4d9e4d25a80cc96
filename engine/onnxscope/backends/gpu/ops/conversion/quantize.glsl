// pointwise.glsl with the last steps of quantisation.

#include "ops/conversion/minifloat.glsl"

// Rounds to even, adds the zero point and saturates. NaN becomes the lowest code, as in onnxruntime.
int to_code(float steps, int zero_point, vec2 range) {
    return int(is_nan(steps) ? range.x : clamp(roundEven(steps) + float(zero_point), range.x, range.y));
}

int to_code(double steps, int zero_point, vec2 range) { return to_code(float(roundEven(steps)), zero_point, range); }

// The step that spreads the range from −below to above over the 256 codes.
float dynamic_scale(uint above, uint below) {
    return (above | below) == 0u ? 1.0 : ieee_div(uintBitsToFloat(above) + uintBitsToFloat(below), 255.0);
}

#include "ops/elementwise/pointwise.glsl"
