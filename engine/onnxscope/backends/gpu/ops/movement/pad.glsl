// Along each axis, `kept` source elements appear in y from the position `before` on.

const int CONSTANT = 0, REFLECT = 1, EDGE = 2, WRAP = 3;

uniform int mode;
uniform int before[RANK];
uniform int kept[RANK];

int source_of(int axis, int place) {
    int at = place - before[axis], n = kept[axis];
    if (uint(at) < uint(n)) return at;
    if (mode == CONSTANT) return -1;
    if (mode == REFLECT) return at < 0 ? -at : 2 * (n - 1) - at;
    if (mode == EDGE) return at < 0 ? 0 : n - 1;
    return at < 0 ? n - 1 - (-at - 1) % n : at % n;
}

#include "ops/movement/remap.glsl"
