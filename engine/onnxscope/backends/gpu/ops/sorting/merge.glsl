// Merges each row's sorted runs in pairs. An element's new place is its own in its run, plus the number of the other
// run's that go before it.

#include "ops/sorting/compare.glsl"

uniform int extent, run, merged_extent, merged_run, direction;

void kernel(int item) {
    int row = item / extent, i = item - row * extent;
    int own = i / run, other = (own ^ 1) * run;
    int slice = order[item], low = 0, high = clamp(extent - other, 0, run);
    while (low < high) {
        int middle = (low + high) / 2;
        // Of two that are equal, the earlier run's goes first.
        if (direction * compare(order[row * extent + other + middle], slice) < (own & 1)) low = middle + 1;
        else high = middle;
    }
    int place = i - own * run + low;
    if (place < merged_run) merged[row * merged_extent + own / 2 * merged_run + place] = slice;
}
