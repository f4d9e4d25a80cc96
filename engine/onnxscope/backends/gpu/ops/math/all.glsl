// Functions for float and double that are good to a few units in the last place on any driver, and that treat NaN,
// infinity and signed zero as C's do. GLSL's own promise neither, and most of them do not exist for double.
//
//   ieee_div  ieee_sqrt  ieee_exp  ieee_log  ieee_pow  ieee_tanh  ieee_sin  ieee_cos
//   expm1  log1p  sigmoid  erf  erfc  copysign, and is_nan, is_finite, nan_max and nan_min for double
//
// Only erf, erfc, ieee_sin and ieee_cos have loops, which take at most 32 iterations of the budget.

#include "ops/math/ieee.glsl"
#include "ops/math/exponential.glsl"
#include "ops/math/erf.glsl"
#include "ops/math/sine.glsl"
