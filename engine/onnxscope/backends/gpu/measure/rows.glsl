// Each work group reduces one measure's rows of the table to one.

#include "measure/group.glsl"

uniform int bounds[MOST_BEGUN + 1];

Found find(int invocation) {
    Found total = Found(dvec4(0), dvec4(0), dvec4(NOWHERE), dvec4(NOWHERE));
    int measure = invocation / LOCAL_SIZE, first = bounds[measure] + invocation % LOCAL_SIZE;
    for (int i = 4 * first; i < 4 * bounds[measure + 1]; i += 4 * LOCAL_SIZE) {
        total = merged(total, Found(table[i], table[i + 1], table[i + 2], table[i + 3]));
    }
    return total;
}
