#include "ops/indexing/index.glsl"

// x is [outer, dim, inner] and y is [outer, count, inner].
uniform int dim;
uniform int count;
uniform int inner;

void kernel(int i) {
    int row = i / inner;
    int outer = row / count;
    int index = checked(signed_index(indices[row - outer * count]), dim);
    if (index >= 0) y[i] = x[(outer * dim + index) * inner + i - row * inner];
}
