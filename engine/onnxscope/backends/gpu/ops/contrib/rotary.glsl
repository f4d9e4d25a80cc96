// Turns pairs of each head's leading elements, by the angles in the tables' row for that token's position.

#include "ops/indexing/index.glsl"

uniform int head_size;
uniform int pairs;
uniform bool interleaved;  // A pair is two neighbours. Otherwise it is one element from each half.
uniform ivec2 tokens;      // how many, and the stride between them
uniform int batch_stride;
uniform bool consecutive;  // There is one position, the first token's.
uniform int rows;          // of the tables

void kernel(int i) {
    int element = i % head_size, token = i / tokens.y % tokens.x;
    int position = signed_index(positions[consecutive ? 0 : i / batch_stride * tokens.x + token]);
    int ahead = consecutive ? token : 0;
    if (position < 0 || position >= rows - ahead) {
        fault[0] = 1u;
    } else if (element >= 2 * pairs) {
        y[i] = x[i];
    } else {
        bool second = interleaved ? (element & 1) == 1 : element >= pairs;
        int apart = interleaved ? 1 : pairs;
        int angle = (position + ahead) * pairs + (interleaved ? element >> 1 : element % pairs);
        precise float turned = x[i] * cosines[angle] + (second ? x[i - apart] : -x[i + apart]) * sines[angle];
        y[i] = turned;
    }
}
