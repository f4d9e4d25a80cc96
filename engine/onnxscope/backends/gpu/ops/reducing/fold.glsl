// x is (outer, extent, inner) and y is (outer, positions, pieces, inner).
// A piece takes every pieces-th tap of its window, so that neighbouring invocations read neighbouring elements.
// If TEAMS, the launch is by groups, and `team` neighbouring invocations share each element of y.

#include "ops/common/monoid.glsl"

uniform int extent, inner, pieces, count, team, results;
uniform int taps, positions, stride, dilation, pad;
uniform vec4 p;

#if GIVEN > 0
given0_t b;
#endif
#if GIVEN > 1
given1_t c;
#endif

y_t term(x_t a, int index, int at) {
    precise y_t result = y_t(TERM);
    return result;
}

// Folds the share that one member of a team has of an element of y.
y_t fold(int item, int member) {
    int row = item / inner, column = item - row * inner;
    int window = row / pieces, piece = row - window * pieces;
    int outer = window / positions, position = window - outer * positions;
#if GIVEN > 0
    b = given0[window * inner + column];
#endif
#if GIVEN > 1
    c = given1[window * inner + column];
#endif
    int start = outer * extent * inner + column, step = pieces * team;
    y_t a = identity();
    for (int tap = piece * team + member; tap < taps; tap += AHEAD * step) {
#if AHEAD == 1
        int index = position * stride - pad + tap * dilation, at = start + index * inner;
        if (index >= 0 && index < extent) a = combine(a, term(x[at], index, at));
#else
        // Loading AHEAD elements before using any keeps enough loads in flight to fill a GPU's bus.
        int indices[AHEAD];
        x_t values[AHEAD];
        for (int k = 0; k < AHEAD; k++) {
            int index = position * stride - pad + (tap + k * step) * dilation;
            indices[k] = tap + k * step < taps && index < extent ? index : -1;
            values[k] = x[indices[k] < 0 ? 0 : start + index * inner];
        }
        for (int k = 0; k < AHEAD; k++) {
            if (indices[k] >= 0) a = combine(a, term(values[k], indices[k], start + indices[k] * inner));
        }
#endif
    }
    return a;
}

void finish(int item, y_t a) {
    precise y_t result = y_t(FINISH);
    y[item] = result;
}

#if TEAMS
shared y_t shares[LOCAL_SIZE];

void kernel(int group) {
    int local = int(gl_LocalInvocationIndex), member = local % team;
    int item = group * (LOCAL_SIZE / team) + local / team;
    y_t a = fold(min(item, results - 1), member);
    shares[local] = a;
    barrier();
    if (member == 0 && item < results) {
        for (int other = 1; other < team; other++) a = combine(a, shares[local + other]);
        finish(item, a);
    }
}
#else
void kernel(int item) { finish(item, fold(item, 0)); }
#endif
