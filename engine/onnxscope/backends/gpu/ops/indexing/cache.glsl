#include "ops/indexing/index.glsl"

// x and y are [outer, dim, inner], and update is [outer, count, inner].
uniform int dim;
uniform int count;
uniform int inner;
uniform int per_sample;
uniform int circular;

// An int64 modulo dim, never negative. The high word is reduced first, and then the low one a bit at a time.
int wrapped(uvec2 words) {
    bool negative = int(words.y) < 0;
    uvec2 magnitude = negative ? ~words : words;
    uint n = uint(dim), rest = magnitude.x % n;
    if (magnitude.y != 0u) {
        rest = magnitude.y % n;
        for (int bit = 31; bit >= 0; bit--) rest = (2u * rest + ((magnitude.x >> bit) & 1u)) % n;
    }
    return negative ? dim - 1 - int(rest) : int(rest);
}

void kernel(int i) {
    int row = i / inner;
    int outer = row / dim;
    int start = circular != 0 ? wrapped(starts[i / per_sample]) : signed_index(starts[i / per_sample]);
    if (circular == 0 && (start < 0 || start > dim - count)) {
        fault[0] = 1u;
        return;
    }
    int at = (row - outer * dim + dim - start) % dim;
    if (at < count) y[i] = update[(outer * count + at) * inner + i - row * inner];
    else y[i] = x[i];
}
