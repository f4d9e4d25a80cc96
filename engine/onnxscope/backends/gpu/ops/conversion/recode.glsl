// Finds the last of the sorted keys that is not above the element, and gives its value.

uniform int count;

void kernel(int i) {
    uint word = x[i];
    int at = 0;
    for (int stride = 1 << findMSB(count); stride > 0; stride >>= 1) {
        int next = min(at + stride, count - 1);
        if (keys[next] <= word) at = next;
    }
    y[i] = values[at];
}
