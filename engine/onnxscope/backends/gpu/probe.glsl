// Shows whether the last word of a very large buffer can be read and written.

uniform int last;

void kernel(int i) { words[last] += 1u; }
