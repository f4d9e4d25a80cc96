// Notes which element lands in each place. Of several the last wins, whatever order they run in.

uniform int size;

void kernel(int i) {
    indices_t place = indices[i];
    if (place < indices_t(0) || place >= indices_t(size)) fault[0] = 1u;
    else atomicMax(sources[int(place)], i);
}
