// Each element comes from a flat offset in x, or is zero where that is negative.

void kernel(int i) {
    y_t value = y_t(0u);
    if (sources[i] >= 0) value = x[sources[i]];
    y[i] = value;
}
