// One digit of a radix sort. slots is [digit, chunk], so each invocation has a column of its own: it first counts its
// digits there, and once the counts are prefix sums it `places` each position at the next free slot of its digit.

uniform int size;
uniform int chunk;
uniform int shift;
uniform int places;

void kernel(int i) {
    int chunks = (size + chunk - 1) / chunk;
    for (int at = i * chunk; at < min((i + 1) * chunk, size); at++) {
        int position = shift == 0 ? at : order[at];
        int cell = ((keys[position] >> shift) & ((1 << DIGIT_BITS) - 1)) * chunks + i;
        int slot = slots[cell];
        slots[cell] = slot + 1;
        if (places != 0) placed[slot] = position;
    }
}
