// Marks each slice, in sorted order, that differs from the one before it.

#include "ops/sorting/compare.glsl"

void kernel(int i) {
    heads[i] = int(i == 0 || compare(order[max(i - 1, 0)], order[i]) != 0);
}
