// Division by multiplying, since no driver divides integers quickly. A divisor is (value, multiplier, shift).

int quotient(int n, uvec3 divisor) {
    uint high, low;
    umulExtended(uint(n), divisor.y, high, low);
    return int((high + uint(n)) >> divisor.z);
}

// A flat index as four coordinates, the fastest first.
ivec4 digits(int i, uvec3 radix[3]) {
    int y = quotient(i, radix[0]), z = quotient(y, radix[1]), w = quotient(z, radix[2]);
    return ivec4(ivec3(i, y, z) - ivec3(y, z, w) * ivec3(radix[0].x, radix[1].x, radix[2].x), w);
}

int offset(ivec4 at, ivec4 by) { return at.x * by.x + at.y * by.y + at.z * by.z + at.w * by.w; }

bool inside(ivec3 at, ivec3 size) { return all(lessThan(uvec3(at), uvec3(size))); }
