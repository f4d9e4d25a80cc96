// Puts the channels last, in quads, and surrounds the image with zeros. A matrix is an image of one line.

#include "ops/common/digits.glsl"

uniform uvec3 quads;
uniform uvec3 radix[3];
uniform ivec3 window[3];  // the image's size, steps, pads
uniform ivec4 source;     // strides of an image, a position and a channel, and the number of channels

void kernel(int item) {
    int position = quotient(item, quads), channel = 4 * (item - position * int(quads.x));
    ivec4 at = digits(position, radix);
    ivec3 point = at.xyz * window[1] - window[2], size = window[0];
    int first = at.w * source.x + ((point.z * size.y + point.y) * size.x + point.x) * source.y + channel * source.z;
    int left = inside(point, size) ? source.w - channel : 0;
    for (int i = 0; i < 4; i++) y[4 * item + i] = i < left ? x[first + i * source.z] : x_t(0);
}
