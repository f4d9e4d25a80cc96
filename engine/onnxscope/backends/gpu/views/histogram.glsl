#include "views/planes.glsl"
#include "views/scale.glsl"

uniform int bins;
uniform int copies;

void kernel(int share) {
    ivec3 at;
    int count = find_share(share, at), first = share % copies * bins;
    for (int n = 0; n < count; n++, at = following(at)) {
        float value = x[locate(x_layout, at)];
        if (is_finite(value)) atomicAdd(y[first + min(int(position(value) * float(bins)), bins - 1)], 1u);
    }
}
