// Writes the coordinates of each marked element into its column of y, which is [rank, count] in int64.

uniform int rank;
uniform int count;

void kernel(int i) {
    if (marks[i] == 0) return;
    int rest = i;
    for (int axis = 0; axis < rank; axis++) {
        int at = rest / strides[axis];
        rest -= at * strides[axis];
        y[axis * count + counts[i] - 1] = uvec2(uint(at), 0u);
    }
}
