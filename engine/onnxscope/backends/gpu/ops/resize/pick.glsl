// picks holds a table for each resized axis: the source index of every output index, or -1 for none.

uniform int tables[RANK];  // Where the axis's table starts, or -1 if it has none.

int source_of(int axis, int place) { return tables[axis] < 0 ? place : picks[tables[axis] + place]; }

#include "ops/movement/remap.glsl"
