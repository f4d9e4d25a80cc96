#include "ops/math/ieee.glsl"

// What the region poolers share. x is [batch, channels, height, width] and y is [regions, channels, bins.y, bins.x].

uniform ivec4 shape;  // width, height, channels, batch
uniform ivec2 bins;
uniform float scale;
uniform ivec2 turn;   // This dispatch takes each bin's samples from turn.x up to turn.y.

int region_of(int i) { return i / (bins.x * bins.y * shape.z); }
ivec2 bin_of(int i) { return ivec2(i % bins.x, i / bins.x % bins.y); }
int plane_of(int i, int image) { return (image * shape.z + i / (bins.x * bins.y) % shape.z) * shape.x * shape.y; }

// Whether the image is in the batch and the four coordinates from rois[first] on are finite. If not, it is a fault.
bool sound(int image, int first) {
    bool good = image >= 0 && image < shape.w;
    for (int k = 0; k < 4; k++) good = good && is_finite(rois[first + k]);
    if (!good) fault[0] = 1u;
    return good;
}

// The number of samples in a grid. If this dispatch cannot finish them, the host is told.
int samples_in(ivec2 grid) {
    int samples = float(grid.x) * float(grid.y) > 1e9 ? 1000000000 : grid.x * grid.y;
    if (samples > turn.y) atomicMax(most[0], samples);
    return samples;
}

// The whole number at or below a / n, where a is not huge. A driver's division may be a little off; its product is not.
y_t floor_div(y_t a, int n) {
    y_t whole = floor(a / y_t(n) + 0.5);
    return whole * y_t(n) > a ? whole - 1.0 : whole;
}

y_t ceil_div(y_t a, int n) { return -floor_div(-a, n); }
