// A tensor's elements, which are read as words: each invocation's share of them, and what a word stands for.

#include "measure/group.glsl"

uniform int size;

#define QUADS ((size + 3) / 4)
#define INVOCATIONS (int(gl_NumWorkGroups.x) * LOCAL_SIZE)

// A GPU wants neighbouring invocations to read neighbouring memory; a CPU wants each to read straight on.
#if STRAIGHT_ON
#define SHARE ((QUADS + INVOCATIONS - 1) / INVOCATIONS)
#define FOR_EACH_QUAD(invocation, quad) \
    for (int quad = invocation * SHARE, end = min(quad + SHARE, QUADS); quad < end; quad++)
#else
#define FOR_EACH_QUAD(invocation, quad) for (int quad = invocation; quad < QUADS; quad += INVOCATIONS)
#endif

// A rank is in the order of the numbers, denormals too, which a driver may flush when it compares floats.
#if defined(FLOAT)
bool finite(uint word) { return (word & 0x7fffffffu) < 0x7f800000u; }
bool nan(uint word) { return (word & 0x7fffffffu) > 0x7f800000u; }
double number(uint word) { return double(uintBitsToFloat(word)); }
int rank(uint word) { return int(word) < 0 ? -int(word & 0x7fffffffu) : int(word); }
#else
bool finite(uint word) { return true; }
bool nan(uint word) { return false; }
#if defined(INT)
double number(uint word) { return double(int(word)); }
int rank(uint word) { return int(word); }
#else
double number(uint word) { return double(word); }
int rank(uint word) { return int(word ^ 0x80000000u); }
#endif
#endif
