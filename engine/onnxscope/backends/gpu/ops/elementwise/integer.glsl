// pointwise.glsl with functions on the first operand's type, which is an integer of 32 or 64 bits, signed or not.

#define integer x0_t

const integer ZERO = integer(0), ONE = integer(1);

// Rounds towards zero. Dividing by zero, or the lowest number by −1, would trap on a software renderer.
integer quotient(integer a, integer b) {
    bool negates = b < ZERO && b == ZERO - ONE;
    return negates ? ZERO - a : a / (negates || b == ZERO ? ONE : b);
}

// GLSL's % is undefined for negative operands.
integer truncated_mod(integer a, integer b) { return a - quotient(a, b) * b; }

integer floored_mod(integer a, integer b) {
    integer rest = truncated_mod(a, b);
    return rest != ZERO && (rest < ZERO) != (b < ZERO) ? rest + b : rest;
}

// GLSL's shifts are undefined outside the type's width.
bool within(integer count, float width) { return count >= ZERO && count < integer(width); }
integer shift_left(integer a, integer b, float width) { return within(b, width) ? a << int(b) : ZERO; }

integer shift_right(integer a, integer b, float width) {
    return within(b, width) ? a >> int(b) : a < ZERO ? ~ZERO : ZERO;
}

#if OPERANDS > 1
// Exact, wrapping as products do. A negative power is a fraction, and so 0, unless the base is ±1.
integer power(integer base, x1_t exponent) {
    if (exponent < x1_t(0)) {
        if (base != ONE && base != ZERO - ONE) return ZERO;
        exponent &= x1_t(1);
    }
    integer product = ONE;
    for (; exponent != x1_t(0); exponent >>= 1) {
        if ((exponent & x1_t(1)) != x1_t(0)) product *= base;
        base *= base;
    }
    return product;
}
#endif

#include "ops/elementwise/pointwise.glsl"
