uniform int rows;
uniform int columns;
uniform ivec2 diagonals;  // The lowest and the highest that are kept.

void kernel(int i) {
    int diagonal = i % columns - i / columns % rows;
    y[i] = diagonal >= diagonals.x && diagonal <= diagonals.y ? x[i] : y_t(0u);
}
