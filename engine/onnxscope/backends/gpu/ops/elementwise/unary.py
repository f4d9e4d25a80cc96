"""Mathematical functions of one operand."""

from onnxscope.backends.gpu.ops.elementwise.formula import Formula, register

register(
    {
        "Abs": Formula("abs(a)", "a < ZERO ? ZERO - a : a"),
        "Acos": Formula("angle_of(other_side(a), a)"),
        "Acosh": Formula("ieee_acosh(a)"),
        "Asin": Formula("copysign(angle_of(abs(a), other_side(a)), a)"),
        "Asinh": Formula("ieee_asinh(a)"),
        "Atan": Formula("copysign(angle_of(abs(a), ONE), a)"),
        "Atanh": Formula("ieee_atanh(a)"),
        "Ceil": Formula("ceil(a)"),
        "Cos": Formula("ieee_cos(a)"),
        "Cosh": Formula("ieee_cosh(a)"),
        "Erf": Formula("erf(a)", "erf(double(a))"),
        "Exp": Formula("ieee_exp(a)"),
        "Expm1": Formula("expm1(a)"),
        "Floor": Formula("floor(a)"),
        "Log": Formula("ieee_log(a)"),
        "Log1p": Formula("log1p(a)"),
        "Neg": Formula("-a", "ZERO - a"),
        "Reciprocal": Formula("ieee_div(ONE, a)"),
        "Round": Formula("roundEven(a)"),
        "Sign": Formula(
            "is_nan(a) ? a : is_zero(a) ? ZERO : copysign(ONE, a)", "integer(a > ZERO) - integer(a < ZERO)"
        ),
        "Sin": Formula("ieee_sin(a)"),
        "Sinh": Formula("ieee_sinh(a)"),
        "Sqrt": Formula("ieee_sqrt(a)"),
        "Tan": Formula("ieee_div(ieee_sin(a), ieee_cos(a))"),
        "Tanh": Formula("ieee_tanh(a)"),
    },
    operands=1,
)
