uniform int inner;

void kernel(int i) {
    int row = i / inner;
    int winner = winners[row];
    if (winner < 0) y[i] = x[i];
    else y[i] = updates[(winner - row) * inner + i];
}
