#include "ops/indexing/index.glsl"

// y is [outer, depth, inner].
uniform int depth;
uniform int inner;
uniform int lowest;

void kernel(int i) {
    int row = i / inner;
    int outer = row / depth;
    int index = signed_index(indices[(outer - row) * inner + i]);
    if (index < 0 && index >= lowest) index += depth;
    y[i] = values[index == row - outer * depth ? 1 : 0];
}
