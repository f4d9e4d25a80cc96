// `ranks` numbers the groups of equal slices from 1, in sorted order.

uniform int extent;

void kernel(int i) {
    int group = ranks[i] - 1;
    membership[order[i]] = group;
    if (i == 0 || ranks[max(i - 1, 0)] != ranks[i]) starts[group] = i;
    if (i == extent - 1 || ranks[min(i + 1, extent - 1)] != ranks[i]) ends[group] = i + 1;
}
