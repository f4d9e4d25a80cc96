// x is blocks of BYTES bytes, each of which holds ELEMENTS values. Offsets count from the block's start.

const int IQ4[16] = int[](-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113);
const int TWICE_FP4[16] = int[](0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12);

int block_start;

int byte_at(int offset) { return int(x[block_start + offset]); }
float signed_at(int offset) { return float(bitfieldExtract(byte_at(offset), 0, 8)); }
uint short_at(int offset) { return uint(byte_at(offset) | byte_at(offset + 1) << 8); }
float half_at(int offset) { return unpackHalf2x16(short_at(offset)).x; }

// Field j of `bits` bits. A run of `run` bytes gives all its lowest fields first, then the next ones up.
int field(int offset, int bits, int run, int j) {
    int per_byte = 8 / bits, plane = j / run;
    return (byte_at(offset + plane / per_byte * run + j % run) >> (plane % per_byte * bits)) & ((1 << bits) - 1);
}

float q2_k(int j) {
    int scales = byte_at(j / 16);
    precise float value = half_at(80) * float(scales & 15) * float(field(16, 2, 32, j));
    return value - half_at(82) * float(scales >> 4);
}

float q3_k(int j) {
    int scale = field(96, 4, 8, j / 16) + 16 * field(104, 2, 4, j / 16) - 32;
    return half_at(108) * float(scale) * float(field(32, 2, 32, j) + 4 * field(0, 1, 32, j) - 4);
}

// Twelve bytes hold eight scales and eight minimums. The last four of each borrow the first four's top bits.
int six_bits(int group, int kind) {
    int shared_byte = byte_at(4 + 4 * kind + group % 4);
    return group < 4 ? shared_byte & 63 : field(12, 4, 4, 4 * kind + group % 4) + 16 * (shared_byte >> 6);
}

float six_bit_scaled(int group, int code) {
    precise float value = half_at(0) * float(six_bits(group, 0)) * float(code);
    return value - half_at(2) * float(six_bits(group, 1));
}

float q6_k(int j) {
    return half_at(208) * signed_at(192 + j / 16) * float(field(0, 4, 64, j) + 16 * field(128, 2, 32, j) - 32);
}

float iq4_xs(int j) {
    int scale = field(4, 4, 1, j / 32) + 16 * field(2, 2, 1, j / 32) - 32;
    return half_at(0) * float(scale) * float(IQ4[field(8, 4, 16, j)]);
}

float mxfp4(int j) {
    int exponent = byte_at(0);
    float half_scale = intBitsToFloat(exponent < 2 ? 0x200000 << exponent : (exponent - 1) << 23);
    return half_scale * float(TWICE_FP4[field(1, 4, 16, j)]);
}

void kernel(int i) {
    block_start = i / ELEMENTS * BYTES;
    int j = i % ELEMENTS;
    precise float value = VALUE;
    y[i] = value;
}
