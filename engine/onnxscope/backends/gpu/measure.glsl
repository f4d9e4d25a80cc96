// Shared by the measures: an invocation takes `share` quads of elements and writes one column of results.

uniform int size;
uniform int share;
uniform int start;
uniform int step;
uniform int columns;

const int NOWHERE = 0x7fffffff;

#define FOR_EACH_QUAD(thread, quad) \
    for (int n = 0, quad = thread * start; n < share && quad < (size + 3) / 4; n++, quad += step)

// A power of two that brings `largest` near 1, so that squares neither overflow nor vanish.
float scale_for(float largest) {
    uint exponent = clamp(magnitude_bits(largest) >> 23, 1u, 253u);
    return uintBitsToFloat((254u - exponent) << 23);
}

int cursor;

void put(int value) {
    table[cursor] = value;
    cursor += columns;
}

void put(float value) { put(floatBitsToInt(value)); }
