uniform int steps;

void kernel(int i) {
    if (lengths[i] < 0 || lengths[i] > steps) atomicOr(fault[0], 1u);
}
