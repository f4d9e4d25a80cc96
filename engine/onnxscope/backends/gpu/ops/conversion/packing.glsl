// A row of codes is cut into groups. Each is a number in base `radix` that takes `width` bits of the row's words.
// Digits and bits run from the least significant.

uniform int inner;
uniform int codes;  // in a row, as are the words
uniform int words;
uniform int word_bits;
uniform uint radix;
uniform int group_size;
uniform int width;

uint64_t low_bits(uint64_t value, int count) { return value & ((uint64_t(1) << count) - uint64_t(1)); }

// Moves bits from where they stand in a row to where they stand in a field of it that starts `gap` bits earlier.
uint64_t moved(uint64_t value, int64_t gap) {
    return int(gap) >= 0 ? value << int(gap) : value >> -int(gap);
}

#if PACK
void kernel(int i) {
    int column = i % inner, word = i / inner % words, row = i / inner / words;
    int64_t start = int64_t(word) * int64_t(word_bits);
    uint64_t gathered = uint64_t(0);
    for (int group = int(start / int64_t(width)); group * group_size < codes; group++) {
        int64_t gap = int64_t(group) * int64_t(width) - start;
        if (int(gap) >= word_bits) break;
        uint64_t number = uint64_t(0);
        for (int at = min((group + 1) * group_size, codes) - 1; at >= group * group_size; at--) {
            uint code = x[(row * codes + at) * inner + column];
            if (code >= radix) atomicOr(fault[0], 1u);
            number = number * uint64_t(radix) + uint64_t(code);
        }
        gathered |= moved(number, gap);
    }
    y[i] = uint(low_bits(gathered, word_bits));
}
#else
void kernel(int i) {
    int column = i % inner, at = i / inner % codes, row = i / inner / codes;
    int64_t start = int64_t(at / group_size) * int64_t(width);
    uint64_t number = uint64_t(0);
    for (int word = int(start / int64_t(word_bits)); word < words; word++) {
        int64_t gap = int64_t(word) * int64_t(word_bits) - start;
        if (int(gap) >= width) break;
        number |= moved(uint64_t(x[(row * words + word) * inner + column]), gap);
    }
    number = low_bits(number, width);
    for (int digit = 0; digit < group_size; digit++) {
        uint64_t rest = number / uint64_t(radix);
        if (digit == at % group_size) y[i] = uint(number - rest * uint64_t(radix));
        number = rest;
    }
    if (number != uint64_t(0)) atomicOr(fault[0], 1u);
}
#endif
