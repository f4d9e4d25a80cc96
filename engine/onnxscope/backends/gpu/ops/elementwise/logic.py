"""Comparisons, boolean and bitwise operators, and Where."""

from onnxscope.backends.gpu.device import Device
from onnxscope.backends.gpu.errors import Invalid
from onnxscope.backends.gpu.ops.common.layout import choice
from onnxscope.backends.gpu.ops.elementwise.formula import Formula, register, same_type
from onnxscope.backends.gpu.ops.elementwise.pointwise import pointwise
from onnxscope.backends.gpu.registry import op
from onnxscope.backends.gpu.tensor import GpuTensor
from onnxscope.tensors import is_float

register({"Not": Formula(booleans="a ^ 1u"), "BitwiseNot": Formula(integers="~a")}, operands=1)
register(
    {
        "Equal": Formula("ordered(a, b) && a == b", "a == b", "a == b", dtype=bool),
        "Greater": Formula("ordered(a, b) && a > b", "a > b", dtype=bool),
        "GreaterOrEqual": Formula("ordered(a, b) && a >= b", "a >= b", dtype=bool),
        "Less": Formula("ordered(a, b) && a < b", "a < b", dtype=bool),
        "LessOrEqual": Formula("ordered(a, b) && a <= b", "a <= b", dtype=bool),
        "And": Formula(booleans="a & b"),
        "Or": Formula(booleans="a | b"),
        "Xor": Formula(booleans="a ^ b"),
        "BitwiseAnd": Formula(integers="a & b"),
        "BitwiseOr": Formula(integers="a | b"),
        "BitwiseXor": Formula(integers="a ^ b"),
    },
    operands=2,
    since=7,
)

_SHIFTS = {"LEFT": "shift_left(a, b, p[0])", "RIGHT": "shift_right(a, b, p[0])"}


@op("BitShift")
def bit_shift(gpu: Device, x: GpuTensor, count: GpuTensor, *, direction: str = "") -> GpuTensor:
    return Formula(integers=choice(_SHIFTS, "direction", direction))(gpu, x, count, params=[8 * x.dtype.itemsize])


@op("IsNaN")
def is_nan(gpu: Device, x: GpuTensor) -> GpuTensor:
    return _classify(gpu, "is_nan(a)", x)


@op("IsInf")
def is_inf(gpu: Device, x: GpuTensor, *, detect_negative: int = 1, detect_positive: int = 1) -> GpuTensor:
    return _classify(gpu, "is_inf(a) && (signbit(a) ? p[0] : p[1]) != 0.0", x, detect_negative, detect_positive)


def _classify(gpu: Device, expression: str, x: GpuTensor, *params: float) -> GpuTensor:
    """Unlike a Formula, this takes the 8-bit floats."""
    if not is_float(x.dtype):
        raise Invalid(f"it takes floats, not {x.dtype.name}")
    return pointwise(gpu, expression, x, dtype=bool, params=params)


@op("Where")
def where(gpu: Device, condition: GpuTensor, x: GpuTensor, y: GpuTensor) -> GpuTensor:
    if condition.dtype != bool:
        raise Invalid(f"its condition must be bool, and is {condition.dtype.name}")
    return pointwise(gpu, "a != 0u ? b : c", condition, x, y, dtype=same_type(x, y))
