uniform int dims[RANK];  // Innermost first, as the columns of theta are.
uniform int corners;

void kernel(int i) {
    int rest = i / RANK;
    y_t point[RANK];
    for (int axis = 0; axis < RANK; axis++) {
        int n = dims[axis], at = rest % n;
        rest /= n;
        if (corners != 0 && n == 1) point[axis] = y_t(-1);
        else point[axis] = y_t(2 * at + 1 - n) / y_t(n - corners);
    }
    int row = (rest * RANK + i % RANK) * (RANK + 1);
    y_t sum = y_t(0);
    for (int axis = 0; axis < RANK; axis++) sum += theta[row + axis] * point[axis];
    y[i] = sum + theta[row + RANK];
}
