// Each work group multiplies a ROWS × COLUMNS tile, staging DEPTH quads of both operands at a time in shared memory.
// Each invocation holds OWN_ROWS × OWN_COLUMNS of it, in blocks of 4 × 4 that interleave with its neighbours'.

#pragma optionNV(unroll all)

#include "ops/product/result.glsl"
#include "ops/product/staging.glsl"

#define ACROSS (COLUMNS / OWN_COLUMNS)
#define DOWN (ROWS / OWN_ROWS)
#define BLOCKS (OWN_COLUMNS / 4)
#define FOUR(line, at) QUAD(line[at], line[at + 1], line[at + 2], line[at + 3])

QUAD sums[OWN_ROWS][BLOCKS];

int own_row(int i) { return 4 * (int(gl_LocalInvocationIndex / uint(ACROSS)) + i / 4 * DOWN) + i % 4; }
int own_column(int j) { return 4 * (int(gl_LocalInvocationIndex % uint(ACROSS)) + j * ACROSS); }

void accumulate(int stage) {
    for (int k = 0; k < 4 * DEPTH; k++) {
        QUAD q[BLOCKS];
        for (int j = 0; j < BLOCKS; j++) q[j] = FOUR(b_tile[stage][k], own_column(j));
        for (int i = 0; i < OWN_ROWS; i += 4) {
            QUAD p = FOUR(a_tile[stage][k], own_row(i));
            for (int lane = 0; lane < 4; lane++) {
                for (int j = 0; j < BLOCKS; j++) sums[i + lane][j] += p[lane] * q[j];
            }
        }
    }
}

// Apart from the stores, or each load would wait for the store before it.
void add_c(ivec4 tile) {
    for (int i = 0; i < OWN_ROWS; i++) {
        int row = min(tile.y * ROWS + own_row(i), extent.x - 1);
#if C_BY_COLUMN
        for (int j = 0; j < BLOCKS; j++) {
            ivec4 columns = min(tile.x * COLUMNS + own_column(j) + ivec4(0, 1, 2, 3), extent.y - 1);
            for (int lane = 0; lane < 4; lane++) sums[i][j][lane] += scaled_c(tile, row, columns[lane]);
        }
#else
        T addend = scaled_c(tile, row, 0);
        for (int j = 0; j < BLOCKS; j++) sums[i][j] += addend;
#endif
    }
}

void store(ivec4 tile) {
    for (int j = 0; j < BLOCKS; j++) {
        for (int lane = 0; lane < 4; lane += Y_WIDTH) {
            int column = tile.x * COLUMNS + own_column(j) + lane, at = y_offset(tile, column);
            for (int i = 0; i < OWN_ROWS; i++) {
                int row = tile.y * ROWS + own_row(i);
                if (row < extent.x && column < extent.y) {
#if Y_WIDTH == 4
                    y[(at + row * int(places.x)) >> 2] = sums[i][j];
#else
                    y[at + row * int(places.x)] = sums[i][j][lane];
#endif
                }
            }
        }
    }
}

void kernel(int item) {
    ivec4 tile = digits(item, tiles);
    locate(tile.z, tile.y * ROWS, tile.x * COLUMNS);
    for (int i = 0; i < OWN_ROWS; i++) {
        for (int j = 0; j < BLOCKS; j++) sums[i][j] = QUAD(0);
    }

    // Each pass loads one stage while it multiplies the one before. Were the arithmetic not under a condition of its
    // own, NVIDIA's compiler would put the loads off until it is done.
    int first = tile.w * extent.w, last = min(first + extent.w, extent.z), stage = 0;
    for (int quad = first; quad < last + DEPTH; quad += DEPTH) {
        if (quad < last) fetch(quad);
        if (quad > first) accumulate(stage);
#if STAGES == 1
        barrier();
#else
        stage ^= 1;
#endif
        share(stage);
        barrier();
    }

    for (int i = 0; i < OWN_ROWS; i++) {
        for (int j = 0; j < BLOCKS; j++) sums[i][j] *= T(scales.x);
    }
    if (adds_c(tile)) add_c(tile);
    store(tile);
}
