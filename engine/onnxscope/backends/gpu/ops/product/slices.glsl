// Adds up the slices of a sum that was split.

uniform int slices;
uniform int size;

void kernel(int i) {
    y_t sum = x[i];
    for (int slice = 1; slice < slices; slice++) sum += x[slice * size + i];
    y[i] = sum;
}
