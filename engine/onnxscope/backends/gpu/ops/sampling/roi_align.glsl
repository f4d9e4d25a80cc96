#include "ops/indexing/index.glsl"
#include "ops/sampling/region.glsl"

uniform int ratio;
uniform int shifted;
uniform int averages;

// One axis of a bin.
struct Span {
    y_t start;
    y_t size;
    int samples;
};

Span span_of(int coordinate, int bin, int count) {
    precise y_t from = y_t(rois[coordinate]) * y_t(scale) - 0.5 * y_t(shifted);
    precise y_t to = y_t(rois[coordinate + 2]) * y_t(scale) - 0.5 * y_t(shifted);
    y_t extent = shifted != 0 ? to - from : max(to - from, y_t(1));
    y_t size = extent / y_t(count);
    int samples = ratio > 0 ? ratio : int(clamp(ceil_div(extent, count), y_t(0), y_t(1e9)));
    return Span(from + y_t(bin) * size, size, samples);
}

y_t position(Span span, int k) { return span.start + (y_t(k) + 0.5) * span.size / y_t(span.samples); }

// In max mode this is the largest of the four weighted corners, as ONNX's conformance cases have it.
y_t value_at(int plane, y_t u, y_t v) {
    if (u < -1.0 || u > y_t(shape.x) || v < -1.0 || v > y_t(shape.y)) return y_t(0);
    u = clamp(u, y_t(0), y_t(shape.x - 1));
    v = clamp(v, y_t(0), y_t(shape.y - 1));
    ivec2 low = ivec2(int(u), int(v)), high = min(low + 1, shape.xy - 1);
    u -= y_t(low.x);
    v -= y_t(low.y);
    y_t a = (1.0 - v) * (1.0 - u) * x[plane + low.y * shape.x + low.x];
    y_t b = (1.0 - v) * u * x[plane + low.y * shape.x + high.x];
    y_t c = v * (1.0 - u) * x[plane + high.y * shape.x + low.x];
    y_t d = v * u * x[plane + high.y * shape.x + high.x];
    return averages != 0 ? a + b + c + d : nan_max(nan_max(a, b), nan_max(c, d));
}

void kernel(int i) {
    int region = region_of(i), image = signed_index(images[region]);
    if (!sound(image, 4 * region)) return;
    Span across = span_of(4 * region, bin_of(i).x, bins.x), down = span_of(4 * region + 1, bin_of(i).y, bins.y);
    int samples = samples_in(ivec2(across.samples, down.samples)), plane = plane_of(i, image);
    if (samples <= turn.x) {
        if (turn.x == 0) y[i] = y_t(0);
        return;
    }
    y_t pooled = averages != 0 ? y_t(0) : y_t(-INF);
    for (int k = turn.x; k < min(turn.y, samples); k++) {
        y_t value = value_at(plane, position(across, k % across.samples), position(down, k / across.samples));
        pooled = averages != 0 ? pooled + value : nan_max(pooled, value);
    }
    if (turn.x > 0) pooled = averages != 0 ? y[i] + pooled : nan_max(y[i], pooled);
    y[i] = averages != 0 && samples <= turn.y ? pooled / y_t(samples) : pooled;
}
