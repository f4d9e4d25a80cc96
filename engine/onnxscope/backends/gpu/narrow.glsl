#include "rounding.glsl"

void kernel(int i) { y[i] = NARROW(y[i]); }
