// Packs elements of `width` bits, which had a word each, side by side. The first goes in the lowest bits.

uniform int width;
uniform int count;

void kernel(int i) {
    int each = 32 / width;
    uint word = 0u;
    for (int j = 0; j < min(each, count - i * each); j++) {
        word = bitfieldInsert(word, x[i * each + j], j * width, width);
    }
    y[i] = word;
}
