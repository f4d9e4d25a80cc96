#include "views/planes.glsl"

uniform ivec2 block;
uniform float centre;

void kernel(int i) {
    ivec3 first = unflatten(i, ivec3(dims.x, (dims.yz + block - 1) / block)) * ivec3(1, block);
    ivec2 end = min(first.yz + block, dims.yz);
    float lowest = x[locate(x_layout, first)], highest = lowest;
    for (int row = first.y; row < end.x; row++) {
        for (int column = first.z; column < end.y; column++) {
            float value = x[locate(x_layout, ivec3(first.x, row, column))];
            lowest = nan_min(lowest, value);
            highest = nan_max(highest, value);
        }
    }
    // A NaN is in both, so it wins whatever the driver makes of the comparison.
    precise float middle = 0.5 * lowest + 0.5 * highest;
    y[i] = middle < centre ? lowest : highest;
}
