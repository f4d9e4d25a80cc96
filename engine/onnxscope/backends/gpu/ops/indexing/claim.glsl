void kernel(int i) {
    if (keys[i] >= 0) atomicMax(winners[keys[i]], i);
}
