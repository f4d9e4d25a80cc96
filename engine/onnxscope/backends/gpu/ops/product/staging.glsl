// Brings the operands from wherever they lie into shared memory, four elements to a load. A_LOAD and B_LOAD say how:

#define FOUR_ROWS 0   // one term of four rows, as a vector
#define FOUR_TERMS 1  // four terms of one row, as a vector
#define STRIDED 2     // four terms of one row, one at a time
#define PATCHES 3     // four channels under one tap of a window, one at a time

#define A_LOADS (ROWS * DEPTH / LOCAL_SIZE)
#define B_LOADS (COLUMNS * DEPTH / LOCAL_SIZE)

// The strides of a matrix, of a row or else an image, and of a term; and the terms in a row or under a tap.
uniform ivec4 a_layout;
uniform ivec4 b_layout;
uniform uvec3 column_radix[3];
uniform uvec3 quad_radix[3];
uniform ivec3 window[4];  // the image's size, strides, dilations, pads

// Of scalars, since a write to one component of a shared vector may rewrite the others. Spare ones spread the banks.
shared T a_tile[STAGES][4 * DEPTH][ROWS + 4];
shared T b_tile[STAGES][4 * DEPTH][COLUMNS + 4];

int a_rows[A_LOADS], b_rows[B_LOADS];
ivec3 corners[B_LOADS];
QUAD a_next[A_LOADS], b_next[B_LOADS];

// The tile's first row and term in an invocation's nth load. Neighbours read neighbouring addresses.
ivec2 slot(int how, int rows, int n) {
    int period = how == FOUR_ROWS ? rows / 4 : how == FOUR_TERMS ? DEPTH : rows;
    ivec2 at = ivec2(gl_LocalInvocationIndex % uint(period), gl_LocalInvocationIndex / uint(period));
    at += ivec2(n * LOCAL_SIZE % period, n * LOCAL_SIZE / period);
    return (how == FOUR_TERMS ? at.yx : at) * (how == FOUR_ROWS ? ivec2(4, 1) : ivec2(1, 4));
}

// A tile that overhangs repeats the last rows, and does not store them.
void locate(int matrix, int first_row, int first_column) {
    for (int n = 0; n < A_LOADS; n++) {
        int row = min(first_row + slot(A_LOAD, ROWS, n).x, extent.x - (A_LOAD == FOUR_ROWS ? 4 : 1));
        a_rows[n] = matrix * a_layout.x + row * a_layout.y;
    }
    for (int n = 0; n < B_LOADS; n++) {
        int row = min(first_column + slot(B_LOAD, COLUMNS, n).x, extent.y - (B_LOAD == FOUR_ROWS ? 4 : 1));
#if B_LOAD == PATCHES
        ivec4 at = digits(row, column_radix);
        corners[n] = at.xyz * window[1] - window[3];
        row = at.w;
#endif
        b_rows[n] = matrix * b_layout.x + (B_LOAD == FOUR_ROWS ? image_offset(row, b_layout.y) : row * b_layout.y);
    }
}

// Only a RAGGED sum ends within a stage. Terms past its end are zero in both operands, so they never meet an inf.
#define WIDE(x, at, left) (RAGGED == 0 || left > 0 ? x[(at) >> 2] : QUAD(0))
#define TERM(x, at, stride, left, i) (RAGGED == 0 || left > i ? x[at + i * stride] : T(0))
#define NARROW(x, at, stride, left) \
    QUAD(TERM(x, at, stride, left, 0), TERM(x, at, stride, left, 1), TERM(x, at, stride, left, 2), \
         TERM(x, at, stride, left, 3))

void fetch(int quad) {
    for (int n = 0; n < A_LOADS; n++) {
        int term = 4 * quad + slot(A_LOAD, ROWS, n).y, at = a_rows[n] + term * (A_LOAD == FOUR_TERMS ? 1 : a_layout.z);
#if A_LOAD == STRIDED
        a_next[n] = NARROW(a, at, a_layout.z, a_layout.w - term);
#else
        a_next[n] = WIDE(a, at, a_layout.w - term);
#endif
    }
    for (int n = 0; n < B_LOADS; n++) {
        int ahead = slot(B_LOAD, COLUMNS, n).y;
#if B_LOAD == PATCHES
        // Unless ragged, a whole stage lies under one tap.
        ivec4 tap = digits(RAGGED == 0 ? quad : quad + (ahead >> 2), quad_radix);
        ivec3 point = corners[n] + tap.yzw * window[2], size = window[0];
#if FLAT
        point.z = 0, size.z = 1;
#endif
        int term = 4 * tap.x + (RAGGED == 0 ? ahead : 0);
        int at = b_rows[n] + term * b_layout.z + (point.z * size.y + point.y) * size.x + point.x;
        bool present = inside(point, size) && (RAGGED == 0 || quad + (ahead >> 2) < extent.z);
        b_next[n] = present ? NARROW(b, at, b_layout.z, b_layout.w - term) : QUAD(0);
#else
        int term = 4 * quad + ahead, at = b_rows[n] + term * (B_LOAD == FOUR_TERMS ? 1 : b_layout.z);
#if B_LOAD == STRIDED
        b_next[n] = NARROW(b, at, b_layout.z, b_layout.w - term);
#else
        b_next[n] = WIDE(b, at, b_layout.w - term);
#endif
#endif
    }
}

void share(int stage) {
    for (int n = 0; n < A_LOADS; n++) {
        ivec2 at = slot(A_LOAD, ROWS, n), next = A_LOAD == FOUR_ROWS ? ivec2(1, 0) : ivec2(0, 1);
        for (int i = 0; i < 4; i++) a_tile[stage][at.y + i * next.y][at.x + i * next.x] = a_next[n][i];
    }
    for (int n = 0; n < B_LOADS; n++) {
        ivec2 at = slot(B_LOAD, COLUMNS, n), next = B_LOAD == FOUR_ROWS ? ivec2(1, 0) : ivec2(0, 1);
        for (int i = 0; i < 4; i++) b_tile[stage][at.y + i * next.y][at.x + i * next.x] = b_next[n][i];
    }
}
