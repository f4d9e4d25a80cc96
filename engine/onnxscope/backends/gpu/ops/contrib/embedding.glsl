// Gathers codes, and dequantises them. The data is [outer, dim, inner] and y is [outer, count, inner].

#include "ops/indexing/index.glsl"
#include "ops/contrib/codes.glsl"

uniform int dim;
uniform int count;
uniform int inner;
uniform ivec4 quantized;  // the axis's length and stride, the size of its blocks, and their number

void kernel(int i) {
    int row = i / inner, index = signed_index(indices[row % count]);
    if (index < -dim || index >= dim) {
        y[i] = 0.0;
        return;
    }
    int at = (row / count * dim + (index < 0 ? index + dim : index)) * inner + i % inner;
    int line = at / quantized.y;
    int block = (line / quantized.x * quantized.w + line % quantized.x / quantized.z) * quantized.y + at % quantized.y;
    precise float weight = (CODE(codes, at) - zero_point(block)) * scales[block];
    y[i] = weight;
}
