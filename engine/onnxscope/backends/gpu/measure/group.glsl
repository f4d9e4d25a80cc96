// Reduces what each invocation of a work group has found to one row of the table, in a fixed order.

struct Found {
    dvec4 counts;
    dvec4 sums;
    dvec4 least;  // Four minima, each with the first place that has it.
    dvec4 places;
};

const int NOWHERE = 0x7fffffff;

shared Found found[LOCAL_SIZE];

Found find(int invocation);

Found merged(Found a, Found b) {
    dvec4 earlier = mix(a.places, min(a.places, b.places), equal(a.least, b.least));
    dvec4 places = mix(earlier, b.places, lessThan(b.least, a.least));
    return Found(a.counts + b.counts, a.sums + b.sums, min(a.least, b.least), places);
}

void kernel(int row) {
    int own = int(gl_LocalInvocationIndex);
    Found mine = find(int(gl_GlobalInvocationID.x));
    for (int span = LOCAL_SIZE / 2; span > 0; span /= 2) {
        if (own >= span && own < 2 * span) found[own] = mine;
        memoryBarrierShared();
        barrier();
        if (own < span) mine = merged(mine, found[own + span]);
    }
    if (own == 0) {
        table[4 * row] = mine.counts;
        table[4 * row + 1] = mine.sums;
        table[4 * row + 2] = mine.least;
        table[4 * row + 3] = mine.places;
    }
}
