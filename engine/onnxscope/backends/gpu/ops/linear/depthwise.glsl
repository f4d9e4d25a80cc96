// A convolution in which each output channel reads one input channel: there is nothing for a tile to share.

#include "ops/common/digits.glsl"

uniform uvec3 places[3];
uniform uvec3 channels[2];  // output channels in all, and for each input channel
uniform ivec3 window[4];    // the image's size, strides, dilations, pads
uniform ivec4 taps;         // along each axis, and whether there is a bias

void kernel(int i) {
    ivec4 at = digits(i, places);
    ivec3 size = window[0], corner = at.xyz * window[1] - window[3];
    int channel = at.w - quotient(at.w, channels[0]) * int(channels[0].x), plane = quotient(at.w, channels[1]);
    int count = taps.x * taps.y * taps.z;
    y_t sum = y_t(0);
    ivec3 tap = ivec3(0);
    for (int n = 0; n < count; n++) {
        ivec3 point = corner + tap * window[2];
        int index = ((plane * size.z + point.z) * size.y + point.y) * size.x + point.x;
        sum += (inside(point, size) ? x[index] : x_t(0)) * w[channel * count + n];
        if (++tap.x == taps.x) tap = ivec3(0, tap.y + 1, tap.z);
        if (tap.y == taps.y) tap = ivec3(0, 0, tap.z + 1);
    }
    y[i] = taps.w != 0 ? sum + b[channel] : sum;
}
