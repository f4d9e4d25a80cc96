// x is [outer, source, inner] and y is [outer, target, inner]. indices and weights are [target, taps].
// If ALONG, inner is 1 and the elements of y and of both tables are vectors of four neighbours along the axis.

uniform int source;
uniform int target;
uniform int inner;
uniform int taps;

void kernel(int i) {
    int row = i / inner;
    int outer = row / target;
    int first = (row - outer * target) * taps;
    int line = outer * source * inner + i - row * inner;
    y_t sum = y_t(0);
    for (int tap = first; tap < first + taps; tap++) {
        // A sample with no weight is left out: 0 * inf would be a NaN that is not in the data.
        weights_t weight = weights[tap];
#if ALONG
        ivec4 at = line + indices[tap];
        sum += weight * mix(vec4(x[at.x], x[at.y], x[at.z], x[at.w]), vec4(0), equal(weight, vec4(0)));
#else
        if (weight != weights_t(0)) sum += weight * x[line + indices[tap] * inner];
#endif
    }
    y[i] = sum;
}
