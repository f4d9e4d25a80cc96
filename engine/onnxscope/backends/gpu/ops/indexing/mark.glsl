void kernel(int i) { marks[i] = (x[i] & MAGNITUDE) != x_t(0u) ? 1 : 0; }
