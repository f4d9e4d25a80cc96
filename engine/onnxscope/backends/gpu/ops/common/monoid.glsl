// The operation that the host's Fold describes, on the type of y.

#include "ops/math/all.glsl"
#include "ops/common/order.glsl"

y_t identity() { return y_t(IDENTITY); }

y_t combine(y_t a, y_t b) {
    precise y_t result = COMBINE;
    return result;
}
