uniform int dims[RANK];
uniform int strides[OPERANDS * RANK];
uniform vec4 p;

int offset_of(int operand, int i) {
    int at = 0;
    for (int axis = RANK - 1; axis > 0; axis--) {
        int rest = i / dims[axis];
        at += (i - rest * dims[axis]) * strides[operand * RANK + axis];
        i = rest;
    }
    return at + i * strides[operand * RANK];
}

void kernel(int i) {
    x0_t a = x0[offset_of(0, i)];
#if OPERANDS > 1
    x1_t b = x1[offset_of(1, i)];
#endif
#if OPERANDS > 2
    x2_t c = x2[offset_of(2, i)];
#endif
#if OPERANDS > 3
    x3_t d = x3[offset_of(3, i)];
#endif
#if OPERANDS > 4
    x4_t e = x4[offset_of(4, i)];
#endif
    precise y_t result = y_t(EXPRESSION);
    y[i] = result;
}
