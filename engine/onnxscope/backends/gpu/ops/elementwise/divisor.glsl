void kernel(int i) {
    if (x[i] == x_t(0)) atomicOr(fault[0], 1u);
}
