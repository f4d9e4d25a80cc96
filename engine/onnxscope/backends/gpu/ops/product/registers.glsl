// Each invocation keeps a SIDE × SIDE tile in registers and reads packed operands: no barriers and no bounds checks.

#include "ops/product/result.glsl"

uniform uvec3 column_radix[3];
uniform uvec3 quad_radix[3];
uniform ivec4 column_strides;
uniform ivec4 quad_strides;
uniform ivec2 matrix_strides;

// Mesa leaves loops of this size rolled, and their arrays in memory.
#if SIDE == 8
#define EACH(f) f(0) f(1) f(2) f(3) f(4) f(5) f(6) f(7)
#define ACROSS(f, i) f(i, 0) f(i, 1) f(i, 2) f(i, 3) f(i, 4) f(i, 5) f(i, 6) f(i, 7)
#else
#define EACH(f) f(0) f(1)
#define ACROSS(f, i) f(i, 0) f(i, 1)
#endif

void store(ivec4 tile, int row, int column, int at, T sum) {
    if (row < extent.x) {
        sum *= T(scales.x);
        if (adds_c(tile)) sum += scaled_c(tile, row, column);
        y[at + row * int(places.x)] = sum;
    }
}

void kernel(int item) {
    ivec4 tile = digits(item, tiles);
    int row = tile.y * SIDE, column = tile.x * SIDE;

    // A tile that overhangs repeats the last row or column, and does not store it.
    int a_at[SIDE], b_at[SIDE];
#define LOCATE(i) \
    a_at[i] = tile.z * matrix_strides.x + min(row + i, extent.x - 1) * extent.z; \
    b_at[i] = tile.z * matrix_strides.y + offset(digits(min(column + i, extent.y - 1), column_radix), column_strides);
    EACH(LOCATE)

    T sums[SIDE * SIDE];
#define CLEAR(i, j) sums[i * SIDE + j] = T(0);
#define CLEAR_ROW(i) ACROSS(CLEAR, i)
    EACH(CLEAR_ROW)

    int last = min((tile.w + 1) * extent.w, extent.z);
    for (int quad = tile.w * extent.w; quad < last; quad++) {
        int tap = offset(digits(quad, quad_radix), quad_strides);
        QUAD p[SIDE], q[SIDE];
#define LOAD(i) p[i] = FETCH(a, a_at[i] + quad), q[i] = FETCH(b, b_at[i] + tap);
#define TERM(i, j, k) sums[i * SIDE + j] += p[i][k] * q[j][k];
#define ADD(i, j) TERM(i, j, 0) TERM(i, j, 1) TERM(i, j, 2) TERM(i, j, 3)
#define ADD_ROW(i) ACROSS(ADD, i)
        EACH(LOAD)
        EACH(ADD_ROW)
    }

    // Stores are slow to compile, and an array with a variable index leaves the registers. So each pass stores the
    // first column, and moves the others up.
    for (int own = column; own < min(column + SIDE, extent.y); own++) {
        int at = y_offset(tile, own);
#define STORE(i) store(tile, row + i, own, at, sums[i * SIDE]);
#define MOVE(i, j) sums[i * SIDE + j] = sums[i * SIDE + min(j + 1, SIDE - 1)];
#define MOVE_ROW(i) ACROSS(MOVE, i)
        EACH(STORE)
        EACH(MOVE_ROW)
    }
}
