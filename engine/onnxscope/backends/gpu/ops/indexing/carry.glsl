// Adds to each chunk's prefix sums the total of the chunks before it.

uniform int chunk;

void kernel(int i) { sums[i] += starts[i / chunk]; }
