#include "measure.glsl"

void kernel(int thread) {
    int finite = 0, nans = 0, positive_infs = 0, negative_infs = 0, zeros = 0;
    int minimum_at = NOWHERE, maximum_at = NOWHERE, nonfinite_at = NOWHERE;
    float minimum = INF, maximum = -INF;
    FOR_EACH_QUAD(thread, quad) {
        vec4 values = x[quad];
        for (int k = 0; k < 4; k++) {
            int i = 4 * quad + k;
            float value = values[k];
            bool good = i < size && is_finite(value), bad = i < size && !is_finite(value);
            finite += int(good);
            zeros += int(good && magnitude_bits(value) == 0u);
            nans += int(bad && is_nan(value));
            positive_infs += int(bad && floatBitsToUint(value) == 0x7f800000u);
            negative_infs += int(bad && floatBitsToUint(value) == 0xff800000u);
            nonfinite_at = min(nonfinite_at, bad ? i : NOWHERE);
            bool lower = good && value < minimum, higher = good && value > maximum;
            minimum = lower ? value : minimum;
            minimum_at = lower ? i : minimum_at;
            maximum = higher ? value : maximum;
            maximum_at = higher ? i : maximum_at;
        }
    }

    // Summing about a value within the range keeps the deviation of a tensor that is far from zero.
    float scale = scale_for(max(abs(minimum), abs(maximum)));
    float origin = clamp(0.0, minimum * scale, maximum * scale), total = 0.0, squares = 0.0;
    FOR_EACH_QUAD(thread, quad) {
        vec4 values = x[quad];
        for (int k = 0; k < 4; k++) {
            float value = 4 * quad + k < size && is_finite(values[k]) ? values[k] * scale - origin : 0.0;
            total += value;
            squares += value * value;
        }
    }
    float mean = total / float(max(finite, 1));

    cursor = thread;
    put(finite), put(nans), put(positive_infs), put(negative_infs), put(zeros);
    put(minimum_at), put(maximum_at), put(nonfinite_at);
    put(minimum), put(maximum), put(scale), put(origin + mean), put(squares - total * mean);
}
