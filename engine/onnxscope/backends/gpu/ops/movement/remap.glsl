// Fills y from x through `source_of`, which maps each axis by itself. An invocation makes WIDTH neighbouring elements.

#include "ops/common/digits.glsl"

uniform uvec3 dims[RANK];
uniform int strides[RANK];
uniform int origin;

// Where in x a row of y starts, or -1 if all of it is filled.
int start_of(int row) {
    int start = origin;
    bool filled = false;
    for (int axis = RANK - 2; axis >= 0; axis--) {
        int outer = quotient(row, dims[axis]);
        int at = source_of(axis, row - outer * int(dims[axis].x));
        row = outer;
        filled = filled || at < 0;
        start += at * strides[axis];
    }
    return filled ? -1 : start;
}

void kernel(int i) {
    const int LAST = RANK - 1;
    int columns = int(dims[LAST].x), row = quotient(i * WIDTH, dims[LAST]), column = i * WIDTH - row * columns;
    int start = start_of(row), sources[WIDTH];
    for (int k = 0; k < WIDTH; k++, column++) {
        // Past the end of y, in its buffer's padding, rows wrap round to the first.
        if (column == columns) {
            column = 0;
            start = start_of(++row);
        }
        int at = source_of(LAST, column);
        sources[k] = start < 0 || at < 0 ? -1 : start + at * strides[LAST];
    }
    // Every load is made, so that none waits for the one before it. A buffer is never empty.
    x_t values[WIDTH], filling = fill[0];
    for (int k = 0; k < WIDTH; k++) values[k] = x[max(sources[k], 0)];
    for (int k = 0; k < WIDTH; k++) values[k] = sources[k] < 0 ? filling : values[k];
#if WIDTH == 4
    y[i] = y_t(values[0], values[1], values[2], values[3]);
#else
    y[i] = values[0];
#endif
}
