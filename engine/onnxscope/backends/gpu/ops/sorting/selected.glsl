// Lists each kept box as (image, class, box).

uniform int extent, classes;

void kernel(int item) {
    if (kept[item] == 0) return;
    int row = item / extent, at = 3 * (places[item] - 1);
    y[at] = y_t(row / classes);
    y[at + 1] = y_t(row % classes);
    y[at + 2] = y_t(order[item] - row * extent);
}
