// What both kernels share: which part of the product is whose, and where its elements go.

#include "ops/common/digits.glsl"

uniform ivec4 extent;     // rows, columns, quads in all, quads in one slice of the sum
uniform uvec3 tiles[3];   // tiles across, tiles down, matrices; the fourth digit is the slice
uniform uvec3 places;     // columns in one image
uniform ivec3 y_strides;  // matrix, image, slice
uniform ivec4 c_strides;  // matrix, row, column, and whether there is a c
uniform vec2 scales;      // of the product and of c

// Where a column lies if each image's are `stride` apart.
int image_offset(int column, int stride) { return column + quotient(column, places) * (stride - int(places.x)); }

int y_offset(ivec4 tile, int column) {
    return tile.z * y_strides.x + tile.w * y_strides.z + image_offset(column, y_strides.y);
}

bool adds_c(ivec4 tile) { return c_strides.w != 0 && tile.w == 0; }

T scaled_c(ivec4 tile, int row, int column) {
    return T(scales.y) * c[tile.z * c_strides.x + row * c_strides.y + column * c_strides.z];
}
