// x and y are (rows, count), and `team` neighbouring invocations share each row. They take its statistics, one `turn`
// for each, and then map it. The team's size is a power of two.

#include "ops/math/all.glsl"
#include "ops/common/order.glsl"

uniform int rows, count, team;
uniform ivec2 steps;  // of the operands, along a row
uniform vec4 p;

shared float shares[LOCAL_SIZE];

float b = 0.0, c = 0.0, d, e;

float combine(int turn, float a, float b) {
    precise float result = COMBINE;
    return result;
}

float term(int turn, float a) {
    precise float result = TERM;
    return result;
}

// Every invocation of the group must call this.
void take_statistic(int turn, int start, int member) {
    int local = int(gl_LocalInvocationIndex);
    float a = IDENTITY;
    for (int i = member; i < count; i += team) a = combine(turn, a, term(turn, x[start + i]));
    shares[local] = a;
    barrier();
    for (int reach = team >> 1; reach > 0; reach >>= 1) {
        if (member < reach) shares[local] = combine(turn, shares[local], shares[local + reach]);
        barrier();
    }
    a = shares[local - member];
    barrier();
    precise float result = FINISH;
    if (turn != 1) b = turn == 0 ? result : c;
    c = result;
}

void kernel(int group) {
    int place = group * LOCAL_SIZE + int(gl_LocalInvocationIndex), row = place >> findLSB(team);
    int start = min(row, rows - 1) * count, member = place & (team - 1);
    take_statistic(0, start, member);
#if STATISTICS > 1
    take_statistic(1, start, member);
#endif
#if STATISTICS > 2
    take_statistic(2, start, member);
#endif
    for (int i = member; i < count && row < rows; i += team) {
        float a = x[start + i];
#ifdef OPERAND0
        OPERAND0 = operand0[i * steps.x];
#endif
#ifdef OPERAND1
        OPERAND1 = operand1[i * steps.y];
#endif
        precise float result = EXPRESSION;
        y[start + i] = result;
    }
}
