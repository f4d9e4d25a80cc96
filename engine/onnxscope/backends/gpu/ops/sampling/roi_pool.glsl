#include "ops/sampling/region.glsl"

// A coordinate in whole pixels, halves rounded away from zero.
y_t pixel_at(int coordinate) {
    precise y_t at = y_t(rois[coordinate]) * y_t(scale);
    return sign(at) * floor(min(abs(at), y_t(1e9)) + 0.5);
}

// The first pixel of a bin along one axis, and the one after its last.
ivec2 span_of(int coordinate, int bin, int count, int dim) {
    y_t from = pixel_at(coordinate), extent = max(pixel_at(coordinate + 2) - from + 1.0, y_t(1));
    y_t first = from + floor_div(y_t(bin) * extent, count), end = from + ceil_div(y_t(bin + 1) * extent, count);
    return ivec2(int(clamp(first, y_t(0), y_t(dim))), int(clamp(end, y_t(0), y_t(dim))));
}

void kernel(int i) {
    int first = 5 * region_of(i);
    int image = is_finite(rois[first]) ? int(clamp(rois[first], rois_t(-1), rois_t(1e9))) : -1;
    if (!sound(image, first + 1)) return;
    ivec2 across = span_of(first + 1, bin_of(i).x, bins.x, shape.x);
    ivec2 down = span_of(first + 2, bin_of(i).y, bins.y, shape.y);
    int width = across.y - across.x, samples = samples_in(ivec2(width, down.y - down.x));
    int corner = plane_of(i, image) + down.x * shape.x + across.x;
    y_t pooled = turn.x > 0 ? y[i] : samples > 0 ? y_t(-INF) : y_t(0);
    for (int k = turn.x; k < min(turn.y, samples); k++) {
        pooled = nan_max(pooled, x[corner + k / width * shape.x + k % width]);
    }
    y[i] = pooled;
}
