// Round to nearest, ties to even, on a float's bits. NVIDIA optimises a packHalf2x16 round trip away.

uint round_low_bits(uint word, int count) {
    return (word + (1u << (count - 1)) - 1u + ((word >> count) & 1u)) >> count << count;
}

uint to_half(uint word) {
    uint sign_bit = word & 0x80000000u, size = word & 0x7fffffffu;
    if (size > 0x7f800000u) return word | 0x00400000u;
    if (size >= 0x477ff000u) return sign_bit | 0x7f800000u;  // from 65,520 up
    if (size >= 0x38800000u) return round_low_bits(word, 13);
    // Below 2^-14 the halves are the multiples of 2^-24.
    return sign_bit | floatBitsToUint(roundEven(uintBitsToFloat(size) * 16777216.0) * (1.0 / 16777216.0));
}

uint to_bfloat(uint word) {
    return (word & 0x7fffffffu) > 0x7f800000u ? word | 0x00400000u : round_low_bits(word, 16);
}
