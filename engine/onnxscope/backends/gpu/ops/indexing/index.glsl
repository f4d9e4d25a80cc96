// Indices are read as their bits, so that int64 needs no extension.

const int FAR = 0x7fffffff;

int signed_index(uint word) { return int(word); }
int signed_index(uvec2 words) { return int(words.y) == int(words.x) >> 31 ? int(words.x) : FAR; }

#ifdef fault_t
// Counts a negative index from the end. One that is out of range raises the fault, and gives -1.
int checked(int index, int dim) {
    if (index >= -dim && index < dim) return index < 0 ? index + dim : index;
    fault[0] = 1u;
    return -1;
}
#endif
