#include "ops/indexing/index.glsl"

// x and y are [dims.x, dims.y, inner].
uniform ivec2 dims;
uniform int inner;
uniform int time_axis;

void kernel(int i) {
    int row = i / inner;
    ivec2 at = ivec2(row / dims.y, row % dims.y);
    int time = at[time_axis];
    int count = signed_index(lengths[at[1 - time_axis]]);
    if (count < 0 || count > dims[time_axis]) {
        fault[0] = 1u;
        return;
    }
    int shift = time < count ? count - 1 - 2 * time : 0;
    y[i] = x[i + shift * (time_axis == 0 ? dims.y : 1) * inner];
}
