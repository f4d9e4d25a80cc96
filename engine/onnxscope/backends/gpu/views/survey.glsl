#include "views/planes.glsl"

void kernel(int share) {
    ivec3 at;
    int count = find_share(share, at), nonfinite = 0;
    float minimum = INF, maximum = -INF;
    for (int n = 0; n < count; n++, at = following(at)) {
        float value = x[locate(x_layout, at)];
        bool good = is_finite(value);
        nonfinite += int(!good);
        minimum = good && value < minimum ? value : minimum;
        maximum = good && value > maximum ? value : maximum;
    }
    y[3 * share] = minimum;
    y[3 * share + 1] = maximum;
    y[3 * share + 2] = float(nonfinite);
}
