// x holds slices of `width` elements, which compare as words do in a dictionary.

#include "ops/common/order.glsl"

uniform int width;

int compare(int first, int second) {
    for (int i = 0; i < width; i++) {
        x_t a = x[first * width + i], b = x[second * width + i];
        if (!SAME(a, b)) return BELOW(a, b) ? -1 : 1;
    }
    return 0;
}
