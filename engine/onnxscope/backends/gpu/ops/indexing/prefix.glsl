// Prefix sums within each chunk, and each chunk's total.

uniform int size;
uniform int chunk;

void kernel(int i) {
    int sum = 0;
    for (int at = i * chunk; at < min((i + 1) * chunk, size); at++) {
        sums[at] = sum;
        sum += counts[at];
    }
    totals[i] = sum;
}
