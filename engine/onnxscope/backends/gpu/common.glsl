// Drivers assume that no float is NaN: isnan, max, min, clamp and sign may all swallow one. These helpers do not.

#define INF uintBitsToFloat(0x7f800000u)
#define NAN uintBitsToFloat(0x7fc00000u)

uint magnitude_bits(float x) { return floatBitsToUint(x) & 0x7fffffffu; }
bool is_nan(float x) { return magnitude_bits(x) > 0x7f800000u; }
bool is_finite(float x) { return magnitude_bits(x) < 0x7f800000u; }
float nan_max(float a, float b) { return is_nan(a) || (!is_nan(b) && a > b) ? a : b; }
float nan_min(float a, float b) { return is_nan(a) || (!is_nan(b) && a < b) ? a : b; }
