// Raises above[0] to the largest positive element and below[0] to the size of the lowest negative one. Sizes order as
// their bits do, with NaN highest, and an integer maximum is the same in any order.

uniform int count;
uniform int stride;

void kernel(int i) {
    uvec2 most = uvec2(0u);
    for (int left = count - i; left > 0; left -= stride) {
        uint word = x[count - left];
        most = max(most, word < 0x80000000u ? uvec2(word, 0u) : uvec2(0u, word & 0x7fffffffu));
    }
    atomicMax(above[0], most.x);
    atomicMax(below[0], most.y);
}
