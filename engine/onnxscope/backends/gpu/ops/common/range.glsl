// bounds holds the start, the limit and the step.

void kernel(int i) {
    precise y_t value = bounds[0] + y_t(i) * bounds[2];
    y[i] = value;
}
