// The recurrence for a run of tokens. Each invocation owns one column of one head's state, and updates it in place.

#include "ops/math/all.glsl"

uniform ivec4 heads;   // of the query, the key, the value and the output
uniform ivec3 dims;    // tokens, key width, value width
uniform ivec2 tokens;  // the first of this run, and the one after its last
uniform ivec3 widths;  // for each token, of decay, of beta and of the snapshots; 0 for none
uniform float scale;

void kernel(int i) {
    int column = i % dims.z, head = i / dims.z % heads.z, sequence = i / (dims.z * heads.z);
    int own = head * dims.y * dims.z + column, first = sequence * heads.z * dims.y * dims.z + own;
    int readers = heads.w / heads.z;
    for (int token = sequence * dims.x + tokens.x; token < sequence * dims.x + tokens.y; token++) {
        int key = (token * heads.y + head / (heads.z / heads.y)) * dims.y;
        float recalled = 0.0;
        for (int row = 0; row < dims.y; row++) {
            float entry = state[first + row * dims.z];
            if (widths.x != 0) {
                entry *= ieee_exp(decay[token * widths.x + (widths.x == heads.z ? head : head * dims.y + row)]);
                state[first + row * dims.z] = entry;
            }
            recalled += entry * k[key + row];
        }
        float update = v[(token * heads.z + head) * dims.z + column];
        if (widths.y != 0) update = beta[token * widths.y + head % widths.y] * (update - recalled);
        for (int row = 0; row < dims.y; row++) {
            float entry = state[first + row * dims.z] + k[key + row] * update;
            state[first + row * dims.z] = entry;
            if (widths.z != 0) snapshots[token * widths.z + own + row * dims.z] = entry;
        }
        for (int reader = head * readers; reader < (head + 1) * readers; reader++) {
            int query = (token * heads.x + reader / (heads.w / heads.x)) * dims.y;
            float sum = 0.0;
            for (int row = 0; row < dims.y; row++) sum += q[query + row] * state[first + row * dims.z];
            y[(token * heads.w + reader) * dims.z + column] = scale * sum;
        }
    }
}
