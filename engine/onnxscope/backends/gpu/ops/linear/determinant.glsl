// One step of Gaussian elimination: from matrices of size + 1 to what is left of them without the pivot's row and the
// first column.

uniform int size;

void kernel(int item) {
    int row = item / size, column = item - row * size + 1;
    int outer = row / size, stride = size + 1;
    int base = outer * stride * stride, pivot = pivots[outer];
    row -= outer * size;
    int own = base + (row < pivot ? row : row + 1) * stride, lead = base + pivot * stride;
    // The largest of the column is zero only if the matrix is singular.
    precise double factor = x[lead] == 0.0 ? 0.0lf : x[own] / x[lead];
    precise double rest = x[own + column] - factor * x[lead + column];
    y[item] = rest;
}
