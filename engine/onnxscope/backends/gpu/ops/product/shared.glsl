// Each work group multiplies a ROWS × COLUMNS tile, staging DEPTH quads of both operands at a time in shared memory.
// Each invocation holds OWN_ROWS × OWN_COLUMNS of it, interleaved with its neighbours' so that accesses coalesce.

#pragma optionNV(unroll all)

#include "ops/product/result.glsl"

#define ACROSS (COLUMNS / OWN_COLUMNS)
#define DOWN (ROWS / OWN_ROWS)
#define A_LOADS (ROWS * DEPTH / LOCAL_SIZE)
#define B_LOADS (COLUMNS * DEPTH / LOCAL_SIZE)

uniform ivec4 a_layout;  // strides of a matrix, a row and a term, and the terms in a row
uniform ivec4 b_layout;

// The spare quads keep the stores of a row's neighbouring quads in different banks.
shared QUAD a_tile[STAGES][DEPTH][ROWS + 8 / DEPTH];
shared QUAD b_tile[STAGES][DEPTH][COLUMNS + 8 / DEPTH];

// Terms past the end are zero in both operands, so they never meet an inf.
#define TERM(x, at, stride, left, i) (left > i ? x[at + i * stride] : y_t(0))
#define TERMS(x, at, stride, left) \
    QUAD(TERM(x, at, stride, left, 0), TERM(x, at, stride, left, 1), TERM(x, at, stride, left, 2), \
         TERM(x, at, stride, left, 3))

// The row and the quad of an invocation's nth load. Neighbours read neighbouring addresses.
ivec2 slot(int n, int rows, bool wide) {
    int i = int(gl_LocalInvocationIndex);
    if (wide) return ivec2(i / DEPTH + n * (LOCAL_SIZE / DEPTH), i % DEPTH);
    return ivec2((i + n * LOCAL_SIZE) % rows, (i + n * LOCAL_SIZE) / rows);
}

QUAD load_a(int row, int quad) {
#if A_WIDE
    return quad < extent.z ? a[row + quad] : QUAD(0);
#else
    int at = row + 4 * quad * a_layout.z, left = a_layout.w - 4 * quad;
    return TERMS(a, at, a_layout.z, left);
#endif
}

#if PATCHES
uniform uvec3 column_radix[3];
uniform uvec3 quad_radix[3];
uniform ivec3 window[4];  // the image's size, strides, dilations, pads

// A patch's first corner, and the offset of its image.
ivec4 locate_b(int matrix, int column) {
    ivec4 at = digits(column, column_radix);
    return ivec4(at.xyz * window[1] - window[3], matrix * b_layout.x + at.w * b_layout.y);
}

QUAD load_b(ivec4 column, int quad) {
    ivec4 tap = digits(quad, quad_radix);
    ivec3 point = column.xyz + tap.yzw * window[2], size = window[0];
    int at = column.w + 4 * tap.x * b_layout.z + (point.z * size.y + point.y) * size.x + point.x;
    int left = quad < extent.z && inside(point, size) ? b_layout.w - 4 * tap.x : 0;
    return TERMS(b, at, b_layout.z, left);
}
#else
ivec4 locate_b(int matrix, int column) { return ivec4(matrix * b_layout.x + column * b_layout.y); }

QUAD load_b(ivec4 column, int quad) {
#if B_WIDE
    return quad < extent.z ? b[column.w + quad] : QUAD(0);
#else
    int at = column.w + 4 * quad * b_layout.z, left = b_layout.w - 4 * quad;
    return TERMS(b, at, b_layout.z, left);
#endif
}
#endif

int a_rows[A_LOADS];
ivec4 b_columns[B_LOADS];
QUAD a_next[A_LOADS], b_next[B_LOADS];

void fetch(int quad) {
    for (int n = 0; n < A_LOADS; n++) a_next[n] = load_a(a_rows[n], quad + slot(n, ROWS, bool(A_WIDE)).y);
    for (int n = 0; n < B_LOADS; n++) b_next[n] = load_b(b_columns[n], quad + slot(n, COLUMNS, bool(B_WIDE)).y);
}

void share(int stage) {
    for (int n = 0; n < A_LOADS; n++) {
        ivec2 at = slot(n, ROWS, bool(A_WIDE));
        a_tile[stage][at.y][at.x] = a_next[n];
    }
    for (int n = 0; n < B_LOADS; n++) {
        ivec2 at = slot(n, COLUMNS, bool(B_WIDE));
        b_tile[stage][at.y][at.x] = b_next[n];
    }
    memoryBarrierShared();
    barrier();
}

void kernel(int item) {
    ivec4 tile = digits(item, tiles);
    int row = tile.y * ROWS, column = tile.x * COLUMNS;
    int down = int(gl_LocalInvocationIndex) / ACROSS, across = int(gl_LocalInvocationIndex) % ACROSS;

    // A tile that overhangs repeats the last row or column, and does not store it.
    for (int n = 0; n < A_LOADS; n++) {
        a_rows[n] = tile.z * a_layout.x + min(row + slot(n, ROWS, bool(A_WIDE)).x, extent.x - 1) * a_layout.y;
    }
    for (int n = 0; n < B_LOADS; n++) {
        b_columns[n] = locate_b(tile.z, min(column + slot(n, COLUMNS, bool(B_WIDE)).x, extent.y - 1));
    }

    y_t sums[OWN_ROWS][OWN_COLUMNS];
    for (int i = 0; i < OWN_ROWS; i++) {
        for (int j = 0; j < OWN_COLUMNS; j++) sums[i][j] = y_t(0);
    }

    int first = tile.w * extent.w, last = min(first + extent.w, extent.z), stage = 0;
    fetch(first);
    for (int quad = first; quad < last; quad += DEPTH) {
        share(stage);
        if (quad + DEPTH < last) fetch(quad + DEPTH);  // in flight during the arithmetic
        for (int k = 0; k < DEPTH; k++) {
            QUAD q[OWN_COLUMNS];
            for (int j = 0; j < OWN_COLUMNS; j++) q[j] = b_tile[stage][k][across + j * ACROSS];
            for (int i = 0; i < OWN_ROWS; i++) {
                QUAD p = a_tile[stage][k][down + i * DOWN];
                for (int j = 0; j < OWN_COLUMNS; j++) ACCUMULATE(sums[i][j], p, q[j]);
            }
        }
#if STAGES == 1
        barrier();
#else
        stage ^= 1;
#endif
    }

    for (int j = 0; j < OWN_COLUMNS; j++) {
        int own = column + across + j * ACROSS, at = column_offset(tile, own);
        for (int i = 0; i < OWN_ROWS; i++) store(tile, row + down + i * DOWN, own, at, sums[i][j]);
    }
}
