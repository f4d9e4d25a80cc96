// Samples each channel where a tap of a deformed window lands, blending the points around it. Outside is zero.

#include "ops/common/digits.glsl"

uniform uvec3 places[3];
uniform uvec3 taps[3];
uniform uvec3 channels;   // in an offset group
uniform ivec3 window[4];  // the image's size, strides, dilations, pads
uniform ivec4 counts;     // axes, taps, places, and whether there is a mask

void kernel(int i) {
    ivec4 place = digits(i, places), tap = digits(place.w, taps);
    int position = i - place.w * counts.z;
    int slot = quotient(tap.w, channels) * counts.y + place.w - tap.w * counts.y;
    ivec3 size = window[0], corner = place.xyz * window[1] - window[3] + tap.xyz * window[2];

    y_t fractions[3] = y_t[3](y_t(0), y_t(0), y_t(0)), sum = y_t(0);
    for (int axis = 0; axis < counts.x; axis++) {
        y_t shift = offsets[((slot + 1) * counts.x - 1 - axis) * counts.z + position];
        if (is_nan(float(shift))) sum = shift;
        shift = clamp(shift, y_t(-1e9), y_t(1e9));
        fractions[axis] = shift - floor(shift);
        corner[axis] += int(floor(shift));
    }
    for (int n = 0; n < 1 << counts.x; n++) {
        ivec3 side = ivec3(n, n >> 1, n >> 2) & 1, point = corner + side;
        y_t weight = y_t(1);
        for (int axis = 0; axis < 3; axis++) weight *= side[axis] == 1 ? fractions[axis] : y_t(1) - fractions[axis];
        if (inside(point, size)) sum += weight * x[((tap.w * size.z + point.z) * size.y + point.y) * size.x + point.x];
    }
    y[i] = counts.w != 0 ? sum * mask[slot * counts.z + position] : sum;
}
