#include "ops/indexing/index.glsl"

uniform int depth;
uniform int per_batch;

void kernel(int i) {
    int key = i / per_batch;
    for (int axis = 0; axis < depth && key >= 0; axis++) {
        int index = checked(signed_index(indices[i * depth + axis]), dims[axis]);
        key = index < 0 ? -1 : key * dims[axis] + index;
    }
    keys[i] = key;
}
