// Cuts x, which is (outer, extent, inner, parts), into windowed frames of complex doubles: (outer, frames, inner, size).

uniform int extent, inner, parts, frames, hop, size;
uniform int mirrored;  // x is the lower half of a real signal's spectrum

void kernel(int item) {
    int row = item / size, n = item - row * size;
    int frame = row / inner, column = row - frame * inner;
    int outer = frame / frames;
    bool upper = mirrored != 0 && 2 * n > size;
    int index = (frame - outer * frames) * hop + (upper ? size - n : n);
    dvec2 value = dvec2(0.0);
    if (index < extent) {
        int at = ((outer * extent + index) * inner + column) * parts;
        value.x = double(x[at]);
        if (parts == 2) value.y = double(upper ? -x[at + 1] : x[at + 1]);
    }
#if WINDOWED
    value *= double(window[n]);
#endif
    y[item] = value;
}
