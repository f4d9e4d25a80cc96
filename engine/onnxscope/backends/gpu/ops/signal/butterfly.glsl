// One pass of a Stockham FFT. A row of x holds size / done transforms of length `done`, each of every (size / done)-th
// sample; `radix` of them at a time are joined into one.

uniform int size, done, radix;

void kernel(int item) {
    int row = item / size, place = item - row * size;
    int joined = done * radix, transforms = size / joined;
    int transform = place / joined, k = place - transform * joined;
    int at = row * size + transform * done + k % done, angle = 0;
    precise dvec2 sum = x[at];
    for (int j = 1; j < radix; j++) {
        angle += k * transforms;
        if (angle >= size) angle -= size;
        dvec2 a = x[at + j * transforms * done], w = twiddles[angle];
        sum += dvec2(a.x * w.x - a.y * w.y, a.x * w.y + a.y * w.x);
    }
    y[item] = sum;
}
