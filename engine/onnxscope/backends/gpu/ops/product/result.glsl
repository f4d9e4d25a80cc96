// What both kernels share: which part of the product is whose, and where its elements go.

#include "ops/product/digits.glsl"

uniform ivec4 extent;      // rows, columns, quads in all, quads in one slice of the sum
uniform uvec3 tiles[3];    // tiles across, tiles down, matrices; the fourth digit is the slice
uniform uvec3 positions;   // columns in one image
uniform ivec3 y_strides;   // matrix, image, slice
uniform ivec4 c_strides;   // matrix, row, column, and whether there is a c
uniform vec2 scales;       // of the product and of c

int column_offset(ivec4 tile, int column) {
    int image = quotient(column, positions);
    return tile.z * y_strides.x + tile.w * y_strides.z + image * (y_strides.y - int(positions.x)) + column;
}

void store(ivec4 tile, int row, int column, int at, y_t sum) {
    if (row < extent.x && column < extent.y) {
        sum *= y_t(scales.x);
        if (c_strides.w != 0 && tile.w == 0) {
            sum += y_t(scales.y) * c[tile.z * c_strides.x + row * c_strides.y + column * c_strides.z];
        }
        y[at + row * int(positions.x)] = sum;
    }
}

// Term by term, so that each is one fused multiply-add.
#define ACCUMULATE(sum, p, q) sum += p.x * q.x, sum += p.y * q.y, sum += p.z * q.z, sum += p.w * q.w
