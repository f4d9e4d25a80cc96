// Finishes a transposed convolution: each output gathers the products of the taps that land on it.

#include "ops/common/digits.glsl"

uniform uvec3 places[3];
uniform uvec3 strides[3];
uniform uvec3 channels;
uniform ivec3 window[4];  // the input's size, the steps between taps that land alike, dilations, pads
uniform ivec4 taps;       // along each axis, and whether there is a bias

// The input that a tap carries to this point, or −1 if it falls between two.
int source(int axis, int point, int tap) {
    int reach = point - tap * window[2][axis], index = quotient(max(reach, 0), strides[axis]);
    return index * int(strides[axis].x) == reach ? index : -1;
}

int first_tap(int axis, int point) {
    int tap = 0;
    while (tap < min(window[1][axis], taps[axis]) && source(axis, point, tap) < 0) tap++;
    return tap;
}

void kernel(int i) {
    ivec4 at = digits(i, places);
    ivec3 size = window[0], steps = window[1], point = at.xyz + window[3];
    ivec3 first = ivec3(first_tap(0, point.x), first_tap(1, point.y), first_tap(2, point.z)), tap = first;
    y_t sum = y_t(0);
    while (all(lessThan(tap, taps.xyz))) {
        ivec3 from = ivec3(source(0, point.x, tap.x), source(1, point.y, tap.y), source(2, point.z, tap.z));
        int plane = ((at.w * taps.z + tap.z) * taps.y + tap.y) * taps.x + tap.x;
        if (inside(from, size)) sum += x[((plane * size.z + from.z) * size.y + from.y) * size.x + from.x];
        tap.x += steps.x;
        if (tap.x >= taps.x) tap = ivec3(first.x, tap.y + steps.y, tap.z);
        if (tap.y >= taps.y) tap = ivec3(first.xy, tap.z + steps.z);
    }
    y[i] = taps.w != 0 ? sum + b[at.w - quotient(at.w, channels) * int(channels.x)] : sum;
}
