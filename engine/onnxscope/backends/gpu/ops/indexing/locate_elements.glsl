#include "ops/indexing/index.glsl"

uniform int dims[RANK];     // of the indices
uniform int strides[RANK];  // of the data
uniform int indexed;
uniform int limit;

void kernel(int i) {
    int index = checked(signed_index(indices[i]), limit);
    int key = 0;
    int rest = i;
    for (int axis = RANK - 1; axis >= 0; axis--) {
        int outer = rest / dims[axis];
        key += (axis == indexed ? index : rest - outer * dims[axis]) * strides[axis];
        rest = outer;
    }
    keys[i] = index < 0 ? -1 : key;
}
