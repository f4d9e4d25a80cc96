"""Elementwise arithmetic on two or more operands."""

from functools import reduce

import ml_dtypes
import numpy as np

from onnxscope import text
from onnxscope.backends.gpu.device import Device
from onnxscope.backends.gpu.errors import Invalid
from onnxscope.backends.gpu.ops.elementwise.formula import Formula, register, same_type
from onnxscope.backends.gpu.ops.elementwise.pointwise import VARIABLES, pointwise
from onnxscope.backends.gpu.registry import op
from onnxscope.backends.gpu.tensor import GpuTensor
from onnxscope.tensors import is_float

register(
    {"Add": Formula("a + b", "a + b"), "Sub": Formula("a - b", "a - b"), "Mul": Formula("a * b", "a * b")},
    operands=2,
    since=7,
)

_QUICK_POWERS = {2.0: "a * a", 3.0: "double(a) * double(a) * double(a)"}
"""Those of layer normalisation and Gelu, which need no logarithm."""


@op("Div", since=7)
def div(gpu: Device, a: GpuTensor, b: GpuTensor) -> GpuTensor:
    return _divide(gpu, Formula("ieee_div(a, b)", "quotient(a, b)"), a, b)


@op("Mod", since=10)
def mod(gpu: Device, a: GpuTensor, b: GpuTensor, *, fmod: int = 0) -> GpuTensor:
    if fmod not in (0, 1):
        raise Invalid(f"fmod must be 0 or 1, and is {fmod}")
    expression = "truncated_mod(a, b)" if fmod else "floored_mod(a, b)"
    return _divide(gpu, Formula(expression, expression), a, b)


def _divide(gpu: Device, formula: Formula, a: GpuTensor, b: GpuTensor) -> GpuTensor:
    y = formula(gpu, a, b)
    if y.size and not is_float(b.dtype):
        fault = gpu.fault_flag("it divides an integer by zero")
        gpu.launch("ops/elementwise/divisor.glsl", reads={"x": b}, writes={"fault": fault}, threads=b.size)
    return y


@op("Pow", since=7)
def power(gpu: Device, base: GpuTensor, exponent: GpuTensor) -> GpuTensor:
    general = "ieee_pow(double(a), double(b))"
    Formula(general, general).choose(exponent.dtype)
    known = exponent.known() if exponent.size == 1 else None
    floats = general if known is None else _QUICK_POWERS.get(float(known.item()), general)
    expression, shader = Formula(floats, "power(a, b)").choose(base.dtype)
    if is_float(exponent.dtype) and not is_float(base.dtype):
        return pointwise(gpu, general, base, exponent)
    return pointwise(gpu, expression, base, exponent, shader=shader)


@op("Sum")
def total(gpu: Device, *operands: GpuTensor) -> GpuTensor:
    return _fold(gpu, "{} + {}", "", operands)


@op("Mean")
def mean(gpu: Device, *operands: GpuTensor) -> GpuTensor:
    return Formula("ieee_div(a, real(p[0]))")(gpu, total(gpu, *operands), params=[len(operands)])


@op("Max")
def maximum(gpu: Device, *operands: GpuTensor) -> GpuTensor:
    return _fold(gpu, "nan_max({}, {})", "max({}, {})", operands)


@op("Min")
def minimum(gpu: Device, *operands: GpuTensor) -> GpuTensor:
    return _fold(gpu, "nan_min({}, {})", "min({}, {})", operands)


def _fold(gpu: Device, floats: str, integers: str, operands: tuple[GpuTensor, ...]) -> GpuTensor:
    """Combines any number of operands from left to right, as many in a pass as pointwise takes."""
    if not operands or not all(operands):
        raise Invalid("it takes one input or more, with none omitted")
    y, step = operands[0], len(VARIABLES) - 1
    for start in range(1, len(operands), step):
        batch = y, *operands[start : start + step]
        names = VARIABLES[: len(batch)]
        y = Formula(reduce(floats.format, names), reduce(integers.format, names))(gpu, *batch)
    return y


_CLIP = Formula("nan_clamp(a, b, c)", "min(max(a, b), c)")


@op("Clip", since=11)
def clip(gpu: Device, x: GpuTensor, low: GpuTensor | None = None, high: GpuTensor | None = None) -> GpuTensor:
    _CLIP.choose(same_type(x, low, high))
    for bound in filter(None, (low, high)):
        if bound.size != 1:
            raise Invalid(f"its bounds must be scalars, and one has the shape {text.shape(bound.shape)}")
    limits = ml_dtypes.finfo(x.dtype) if is_float(x.dtype) else np.iinfo(x.dtype)
    low = low or gpu.tensor(np.array(limits.min, x.dtype))
    high = high or gpu.tensor(np.array(limits.max, x.dtype))
    return _CLIP(gpu, x, low.reshape(), high.reshape())


_FLOAT_MAX = float(np.finfo(np.float32).max)


@op("Clip", since=6)
def clip_by_attributes(gpu: Device, x: GpuTensor, *, min: float = -_FLOAT_MAX, max: float = _FLOAT_MAX) -> GpuTensor:
    return Formula("nan_clamp(a, real(p[0]), real(p[1]))")(gpu, x, params=[min, max])
