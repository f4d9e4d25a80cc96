// x is (outer, classes, inner); the rest are (outer, inner).

uniform int classes, inner;

void kernel(int i) {
    int outer = i / inner;
    target_t label = target[i];
    x_t loss = x_t(0), weight = x_t(0);
    bool counted = true;
#if IGNORING
    counted = int64_t(label) != ignored[0];
#endif
    if (counted && (label < target_t(0) || label >= target_t(classes))) {
        fault[0] = 1u;
    } else if (counted) {
        weight = x_t(1);
#if WEIGHTED
        weight = class_weights[int(label)];
#endif
        loss = -x[(outer * classes + int(label)) * inner + i - outer * inner] * weight;
    }
    losses[i] = loss;
    weights[i] = weight;
}
