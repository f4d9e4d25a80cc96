// x is [outer, taps, middle, blocks, inner] and y is [outer, middle, dim, inner]. Each tap of each block is added to
// the pixel at tap * dilation + block * stride - before.

uniform ivec4 shape;  // taps, middle, blocks, inner
uniform int dim;
uniform int before;

// For taps and for blocks: how many, their spacing in the image, and their stride in x. The fewer come first, and
// the loop is over those: no tensor is large enough for both to pass the loop budget.
uniform ivec3 walks[2];

void kernel(int i) {
    int row = i / shape.w;
    int line = row / dim;
    int outer = line / shape.y;
    int pixel = row - line * dim + before;
    int base = (outer * (shape.x - 1) * shape.y + line) * shape.z * shape.w + i - row * shape.w;
    y_t sum = y_t(0);
    for (int k = 0; k < min(walks[0].x, pixel / walks[0].y + 1); k++) {
        int left = pixel - k * walks[0].y;
        int other = left / walks[1].y;
        bool lands = other * walks[1].y == left && other < walks[1].x;
        if (lands) sum = sum PLUS x[base + k * walks[0].z + other * walks[1].z];
    }
    y[i] = sum;
}
