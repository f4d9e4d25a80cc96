#include "ops/math/ieee.glsl"

// `order` lists the `size` updates by their row. partials is [chunk, inner]: the fold of each whole chunk of that list.
uniform int size;
uniform int chunk;
uniform int inner;
uniform int finishes;

#if !MEAN
partials_t lift(x_t value) { return value; }
x_t finish(partials_t folded, int count) { return folded; }
#elif FLOATS
// Beside the sum runs a scaled one, for when finite values overflow.
const double SCALE = 4294967296.0lf;
dvec2 lift(x_t value) { return dvec2(double(value), double(value) / SCALE); }
x_t finish(dvec2 sums, int count) {
    precise double mean = is_finite(sums.x) ? sums.x / double(count) : sums.y / double(count) * SCALE;
    return x_t(mean);
}
#else
// The high and low halves are summed apart, which cannot overflow, and the mean is rounded down.
i64vec2 lift(x_t value) { return i64vec2(int64_t(value >> 16 >> 16), int64_t(uint(value))); }
x_t finish(i64vec2 sums, int count) {
    int64_t n = int64_t(count);
    int64_t high = sums.x >= int64_t(0) ? sums.x / n : -((n - int64_t(1) - sums.x) / n);
    return x_t((high << 32) + (((sums.x - high * n) << 32) + sums.y) / n);
}
#endif

partials_t combine(partials_t a, partials_t b) { return COMBINE; }
partials_t update_at(int place, int column) { return lift(updates[order[place] * inner + column]); }

int first_place(int row) {
    int low = 0, high = size;
    while (low < high) {
        int middle = (low + high) >> 1;
        if (keys[order[middle]] < row) low = middle + 1;
        else high = middle;
    }
    return low;
}

void kernel(int i) {
    int row = i / inner;
    int column = i - row * inner;
    if (finishes == 0) {
        partials_t part = update_at(row * chunk, column);
        for (int k = 1; k < chunk; k++) part = combine(part, update_at(row * chunk + k, column));
        partials[i] = part;
        return;
    }
    int first = first_place(row);
    if (first == size || keys[order[first]] != row) {
        y[i] = x[i];
        return;
    }
    int end = first_place(row + 1);
    partials_t folded = lift(x[i]);
    for (int place = first; place < end;) {
        bool whole = place % chunk == 0 && place + chunk <= end;
        if (whole) folded = combine(folded, partials[place / chunk * inner + column]);
        else folded = combine(folded, update_at(place, column));
        place += whole ? chunk : 1;
    }
    y[i] = finish(folded, end - first + 1);
}
