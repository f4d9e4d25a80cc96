#include "measure/elements.glsl"

Found find(int invocation) {
    int nans = 0, positive_infs = 0, negative_infs = 0, zeros = 0;
    int lowest = NOWHERE, highest = ~NOWHERE, lowest_at = NOWHERE, highest_at = NOWHERE, nonfinite_at = NOWHERE;
    // Summing about one of its values keeps the deviation of a tensor that is far from zero.
    uint first = finite(x[0].x) ? x[0].x : 0u;
    double origin = number(first), total = 0.0, squares = 0.0;
    FOR_EACH_QUAD(invocation, quad) {
        uvec4 words = x[quad];
        for (int k = 0; k < 4; k++) {
            int i = 4 * quad + k, value = rank(words[k]);
            bool good = i < size && finite(words[k]), bad = i < size && !good;
            zeros += int(good && value == rank(0u));
            nans += int(bad && nan(words[k]));
            positive_infs += int(bad && words[k] == 0x7f800000u);
            negative_infs += int(bad && words[k] == 0xff800000u);
            nonfinite_at = min(nonfinite_at, bad ? i : NOWHERE);
            bool lower = good && (value < lowest || lowest_at == NOWHERE);
            bool higher = good && (value > highest || highest_at == NOWHERE);
            lowest = lower ? value : lowest;
            lowest_at = lower ? i : lowest_at;
            highest = higher ? value : highest;
            highest_at = higher ? i : highest_at;
            precise double offset = number(good ? words[k] : first) - origin;
            total += offset;
            squares += offset * offset;
        }
    }
    return Found(
        dvec4(nans, positive_infs, negative_infs, zeros),
        dvec4(invocation == 0 ? origin : 0.0lf, total, squares, 0),
        dvec4(lowest, ~highest, 0, 0),
        dvec4(lowest_at, highest_at, nonfinite_at, 0)
    );
}
