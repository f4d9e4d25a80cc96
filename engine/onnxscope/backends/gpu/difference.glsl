#include "measure.glsl"

void kernel(int thread) {
    int nonfinite = 0, unequal = 0, nonfinite_at = NOWHERE, worst_at = NOWHERE;
    float half_gap = 0.0, a_max = 0.0, b_max = 0.0, mask_max = 0.0;
    FOR_EACH_QUAD(thread, quad) {
        vec4 as = a[quad], bs = b[quad];
        for (int k = 0; k < 4; k++) {
            int i = 4 * quad + k;
            float u = as[k], v = bs[k];
            bool good = i < size && is_finite(u) && is_finite(v), masked = u <= MASK_LEVEL;
            bool differs = i < size && floatBitsToUint(u) != floatBitsToUint(v) && !(is_nan(u) && is_nan(v));
            unequal += int(differs);
            nonfinite += int(differs && !good);
            nonfinite_at = min(nonfinite_at, differs && !good ? i : NOWHERE);
            precise float gap = abs(0.5 * v - 0.5 * u);  // halved, so that it cannot overflow
            bool worse = good && differs && (gap > half_gap || worst_at == NOWHERE);
            half_gap = worse ? gap : half_gap;
            worst_at = worse ? i : worst_at;
            a_max = good && !masked ? max(a_max, abs(u)) : a_max;
            b_max = good && !masked ? max(b_max, abs(v)) : b_max;
            mask_max = good && masked ? max(mask_max, max(abs(u), abs(v))) : mask_max;
        }
    }

    float a_scale = scale_for(a_max), b_scale = scale_for(b_max), mask_scale = scale_for(mask_max);
    float aa = 0.0, bb = 0.0, ab = 0.0, dd = 0.0, mask_aa = 0.0, mask_dd = 0.0;
    FOR_EACH_QUAD(thread, quad) {
        vec4 as = a[quad], bs = b[quad];
        for (int k = 0; k < 4; k++) {
            bool good = 4 * quad + k < size && is_finite(as[k]) && is_finite(bs[k]), masked = as[k] <= MASK_LEVEL;
            vec2 pair = vec2(as[k], bs[k]), plain = good && !masked ? pair : vec2(0.0);
            precise vec2 own = plain * vec2(a_scale, b_scale), common_scale = plain * min(a_scale, b_scale);
            precise vec2 mask = (good && masked ? pair : vec2(0.0)) * mask_scale;
            precise float gap = common_scale.y - common_scale.x, mask_gap = mask.y - mask.x;
            aa += own.x * own.x;
            bb += own.y * own.y;
            ab += own.x * own.y;
            dd += gap * gap;
            mask_aa += mask.x * mask.x;
            mask_dd += mask_gap * mask_gap;
        }
    }

    cursor = thread;
    put(nonfinite), put(unequal), put(nonfinite_at), put(worst_at);
    put(half_gap), put(a_scale), put(b_scale), put(aa), put(bb), put(ab), put(dd);
    put(mask_scale), put(mask_aa), put(mask_dd);
}
