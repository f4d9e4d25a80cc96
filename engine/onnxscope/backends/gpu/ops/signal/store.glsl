// From (outer, inner, size) complex doubles to (outer, bins, inner, parts).

uniform int inner, parts, size, bins, divisor;

void kernel(int item) {
    int row = item / inner, column = item - row * inner;
    int outer = row / bins;
    dvec2 value = x[(outer * inner + column) * size + row - outer * bins] / double(divisor);
    y[item * parts] = y_t(value.x);
    if (parts == 2) y[item * 2 + 1] = y_t(value.y);
}
