// Each invocation sums one slice of a tile of 4 × 4, and dequantises each weight in a register as it comes to it.

#include "ops/contrib/codes.glsl"

uniform ivec3 extent;  // rows, columns, terms
uniform ivec2 blocks;  // in a column, and in one slice of the sum
uniform int block_size;

#define EACH(f) f(0) f(1) f(2) f(3)

void kernel(int item) {
    ivec2 tiles = (extent.xy + 3) / 4;
    int row = item / tiles.y % tiles.x * 4, column = item % tiles.y * 4, slice = item / tiles.y / tiles.x;

    // A tile that overhangs repeats the last row or column, and does not store it.
    ivec4 rows = min(row + ivec4(0, 1, 2, 3), extent.x - 1) * ((extent.z + 3) / 4);
    ivec4 columns = min(column + ivec4(0, 1, 2, 3), extent.y - 1) * blocks.x;

    mat4 sums = mat4(0.0);  // by row, then by column
    for (int block = slice * blocks.y; block < min((slice + 1) * blocks.y, blocks.x); block++) {
        ivec4 at = columns + block;
        vec4 scale = vec4(scales[at.x], scales[at.y], scales[at.z], scales[at.w]);
        vec4 zero = vec4(zero_point(at.x), zero_point(at.y), zero_point(at.z), zero_point(at.w));
        at *= block_size / PER_WORD;
        uvec4 words;
        for (int term = block * block_size; term < min((block + 1) * block_size, extent.z); term += 4) {
            int shift = (term & (PER_WORD - 1)) * BITS;
            if (shift == 0) {
                words = uvec4(codes[at.x], codes[at.y], codes[at.z], codes[at.w]);
                at++;
            }
            mat4 weights;  // by term, then by column
#define DECODE(k) \
    weights[k] = (vec4(bitfieldExtract(words, shift + k * BITS, BITS)) - zero) * scale; \
    if (term + k >= extent.z) weights[k] = vec4(0.0);
#define ADD(i) sums[i] += weights * texelFetch(a, rows[i] + (term >> 2));
            EACH(DECODE)
            EACH(ADD)
        }
    }

    for (int i = 0; i < min(4, extent.x - row); i++) {
        vec4 line = sums[i];
        for (int j = 0; j < min(4, extent.y - column); j++) {
            y[(slice * extent.x + row + i) * extent.y + column + j] = line[j];
        }
    }
}
