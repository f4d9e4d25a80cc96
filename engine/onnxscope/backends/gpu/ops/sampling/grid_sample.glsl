#include "ops/math/ieee.glsl"

// x is [batch, channels, plane], grid is [batch, points, RANK] and y is [batch, channels, points].

const int ZEROS = 0, BORDER = 1, REFLECTION = 2;

uniform int dims[RANK];
uniform int plane;
uniform int channels;
uniform int points;
uniform int padding;
uniform int corners;

int period(int n) { return max(2 * (n - corners), 1); }

// In pixels, and brought near enough to the image to fit an int without changing what is sampled.
grid_t position(grid_t g, int n) {
    precise grid_t at = corners != 0 ? (g + 1.0) * 0.5 * grid_t(n - 1) : ((g + 1.0) * grid_t(n) - 1.0) * 0.5;
    if (is_nan(at)) return at;
    if (padding != REFLECTION) return clamp(at, grid_t(-4), grid_t(n + 3));
    if (!is_finite(at)) return grid_t(NAN);
    grid_t span = grid_t(2 * period(n));
    return clamp(at - trunc(at / span) * span, -span, span);
}

// The pixel that stands at an index, or -1 for a zero.
int pixel(int index, int n) {
    if (index >= 0 && index < n) return index;
    if (padding == ZEROS) return -1;
    if (padding == BORDER) return index < 0 ? 0 : n - 1;
    int folded = (index < 0 ? corners - 1 - index : index) % period(n);
    return folded < n ? folded : period(n) - 1 + corners - folded;
}

#if TAPS > 1
y_t weight(y_t d) {
    const y_t a = y_t(-0.75);
    if (TAPS == 2) return 1.0 - d;
    return d < 1.0 ? (d - 1.0) * ((a + 2.0) * d * d - d - 1.0) : a * (d - 1.0) * (d - 2.0) * (d - 2.0);
}
#endif

void kernel(int i) {
    int image = i / points;
    int point = image / channels * points + i - image * points;
    grid_t at[RANK];
    for (int axis = 0; axis < RANK; axis++) {
        at[axis] = position(grid[(point + 1) * RANK - 1 - axis], dims[axis]);
        if (is_nan(at[axis])) {
            y[i] = undefined[0];
            return;
        }
    }
#if TAPS == 1
    int source = 0;
    bool inside = true;
    for (int axis = 0; axis < RANK; axis++) {
        int index = pixel(int(roundEven(at[axis])), dims[axis]);
        inside = inside && index >= 0;
        source = source * dims[axis] + index;
    }
    if (inside) y[i] = x[image * plane + source];
    else y[i] = y_t(0u);
#else
    const int TAP_BITS = TAPS / 2;
    y_t sum = y_t(0);
    for (int corner = 0; corner < 1 << (TAP_BITS * RANK); corner++) {
        int source = 0;
        bool inside = true;
        y_t share = y_t(1);
        for (int axis = 0; axis < RANK; axis++) {
            int tap = int(floor(at[axis])) + 1 - TAPS / 2 + ((corner >> (TAP_BITS * axis)) & (TAPS - 1));
            int index = pixel(tap, dims[axis]);
            inside = inside && index >= 0;
            source = source * dims[axis] + index;
            share *= weight(abs(y_t(at[axis]) - y_t(tap)));
        }
        // A sample with no weight is not read: 0 * inf would be a NaN that is not in the data.
        if (inside && share != y_t(0)) sum += share * x[image * plane + source];
    }
    y[i] = sum;
#endif
}
