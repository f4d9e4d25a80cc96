// One work group reduces the rows of the table to its first.

#include "measure/group.glsl"

uniform int size;

Found find(int invocation) {
    Found total = Found(dvec4(0), dvec4(0), dvec4(NOWHERE), dvec4(NOWHERE));
    for (int i = 4 * invocation; i < 4 * size; i += 4 * LOCAL_SIZE) {
        total = merged(total, Found(table[i], table[i + 1], table[i + 2], table[i + 3]));
    }
    return total;
}
