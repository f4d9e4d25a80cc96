// One time step of an RNN, GRU or LSTM, after the products with W and R. The states are updated in place.

#include "ops/math/all.glsl"

#define T h_t

// A GRU that resets its state before the product with R takes two passes, of which the first writes that state to y.
#define RESET_AFTER 0
#define RESET_ONLY 1
#define RESET_DONE 2

uniform ivec4 dims;       // steps, directions, batch, hidden
uniform ivec2 x_strides;  // of a step and a sequence
uniform ivec3 y_strides;  // of a step, a direction and a sequence
uniform ivec4 mode;       // this step; whether the first direction is reversed; peepholes; input_forget
uniform float bound;
uniform vec2 parameters[6];

int direction, sequence, unit, time;

T activate_f(T x, T alpha, T beta) { return F; }
T activate_g(T x, T alpha, T beta) { return G; }
T activate_h(T x, T alpha, T beta) { return H; }

#define PARAMETERS(n) T(parameters[3 * direction + n].x), T(parameters[3 * direction + n].y)

T clipped(T x) { return nan_min(nan_max(x, T(-bound)), T(bound)); }
T f(T x) { return activate_f(clipped(x), PARAMETERS(0)); }
T g(T x) { return activate_g(clipped(x), PARAMETERS(1)); }

T from_input(int gate) {
    int at = time * x_strides.x + sequence * x_strides.y + (direction * GATES + gate) * dims.w + unit;
    return xw[at] + bias[(2 * direction * GATES + gate) * dims.w + unit];
}

#define FROM(product, gate) \
    (product[((direction * dims.z + sequence) * GATES + gate) * dims.w + unit] + \
     bias[((2 * direction + 1) * GATES + gate) * dims.w + unit])

T total(int gate) { return from_input(gate) + FROM(hr, gate); }

#if GATES == 1
T next(int i) { return f(total(0)); }
#elif GATES == 3
T next(int i) {
#if RESET == RESET_ONLY
    return f(total(1)) * h[i];
#else
#if RESET == RESET_AFTER
    T candidate = g(from_input(2) + f(total(1)) * FROM(hr, 2));
#else
    T candidate = g(from_input(2) + FROM(reset_r, 2));
#endif
    T update = f(total(0));
    return (T(1) - update) * candidate + update * h[i];
#endif
}
#else
T peeping(int gate, T cell) {
    return mode.z != 0 ? total(gate) + p[(3 * direction + gate) * dims.w + unit] * cell : total(gate);
}

T next(int i) {
    T admit = f(peeping(0, c[i])), retain = mode.w != 0 ? T(1) - admit : f(peeping(2, c[i]));
    T cell = retain * c[i] + admit * g(total(3));
    c[i] = cell;
    return f(peeping(1, cell)) * activate_h(cell, PARAMETERS(2));
}
#endif

void kernel(int i) {
    unit = i % dims.w, sequence = i / dims.w % dims.z, direction = i / (dims.w * dims.z);
    int steps = lengths[sequence];
    bool running = mode.x < steps && steps <= dims.x;
    time = running && direction + mode.y != 0 ? steps - 1 - mode.x : mode.x;
    T value = running ? next(i) : T(0);
    y[time * y_strides.x + direction * y_strides.y + sequence * y_strides.z + unit] = value;
#if RESET != RESET_ONLY
    // An empty sequence ends in states of zero, as in onnxruntime. The specification does not say.
    if (running || steps == 0) h[i] = value;
#if GATES == 4
    if (steps == 0) c[i] = T(0);
#endif
#endif
}
