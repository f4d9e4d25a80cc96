// Mirrors Scale.position, for a finite value.

#ifndef LOGARITHMIC
#define LOGARITHMIC (knee > 0.0)
#endif

uniform float unit;
uniform float start;
uniform float gain;
uniform float knee;  // zero for a linear scale

float position(float value) {
    precise float scaled = clamp(value * unit, -8.0, 8.0);
    if (LOGARITHMIC) scaled = sign(scaled) * log(1.0 + abs(scaled) / knee);
    precise float placed = (scaled - start) * gain;
    return clamp(placed, 0.0, 1.0);
}
