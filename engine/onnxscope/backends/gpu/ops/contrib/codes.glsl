// Weights as codes of BITS bits, packed into words, with a scale and perhaps a zero point for each block of them.

#define PER_WORD (32 / BITS)

#if SIGNED
#define CODE(words, i) float(bitfieldExtract(int(words[(i) / PER_WORD]), (i) % PER_WORD * BITS, BITS))
#else
#define CODE(words, i) float(bitfieldExtract(words[(i) / PER_WORD], (i) % PER_WORD * BITS, BITS))
#endif

uniform float default_zero;
uniform ivec2 row_lengths;  // of the scales, and of packed zero points, whose rows are padded to whole bytes

float zero_point(int block) {
#if !defined(zeros_t)
    return default_zero;
#elif FLOAT_ZEROS
    return zeros[block];
#else
    int at = block + block / row_lengths.x * (row_lengths.y - row_lengths.x);
    return CODE(zeros, at);
#endif
}
