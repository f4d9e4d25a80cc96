"""Linear quantisation: per tensor, per axis and in blocks."""

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike

from onnxscope import text
from onnxscope.backends.gpu.device import Device, bits
from onnxscope.backends.gpu.errors import Invalid
from onnxscope.backends.gpu.narrow import narrow
from onnxscope.backends.gpu.ops.common.layout import around, axis_of, strides_of, with_dim
from onnxscope.backends.gpu.ops.conversion.cast import cast, element_type, to_minifloat
from onnxscope.backends.gpu.ops.elementwise.pointwise import pointwise
from onnxscope.backends.gpu.ops.movement import strided
from onnxscope.backends.gpu.registry import op
from onnxscope.backends.gpu.tensor import GpuTensor
from onnxscope.tensors import DType, is_float

_SHADER = "ops/conversion/quantize.glsl"
_REALS = ("float32", "float16", "bfloat16")
_CODES = (
    *(f"{sign}int{width}" for sign in ("", "u") for width in (2, 4, 8, 16)),
    *(f"float8_{layout}" for layout in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz")),
    *("float6_e2m3fn", "float6_e3m2fn", "float4_e2m1fn"),
)
_STATES_PRECISION = 23
"""Before this opset the precision of the division is left open, and onnxruntime's is float32."""
_EXTENT_RUN = 256
"""Elements that one invocation searches for the extremes."""


def quantize(
    gpu: Device, x: GpuTensor, scale: GpuTensor, zero_point: GpuTensor, *, saturate: bool = True, opset: int = 24
) -> GpuTensor:
    """x / scale + zero_point, rounded and saturated to the zero point's type. The three broadcast.

    x and the scale are floats. The quotient is correctly rounded, so ties fall as they do on a CPU.
    """
    dtype = zero_point.dtype
    if is_float(dtype):
        expression, params = to_minifloat("float(ieee_div(a, b) + c)", dtype, saturate, opset)
    else:
        limits = ml_dtypes.iinfo(dtype)
        expression, params = "to_code(ieee_div(a, b), int(c), p.xy)", (limits.min, limits.max)
    y = pointwise(gpu, expression, x, scale, zero_point, dtype=dtype, params=params, shader=_SHADER)
    y.memory.sealed = True  # It is within its type's range, so there is nothing to wrap.
    return y


def dequantize(
    gpu: Device, x: GpuTensor, scale: GpuTensor, zero_point: GpuTensor | None = None, dtype: DTypeLike = np.float32
) -> GpuTensor:
    """(x − zero_point) × scale. The three broadcast."""
    if zero_point is None:
        return pointwise(gpu, "float(a) * b", x, scale, dtype=dtype)
    expression = "(a - c) * b" if is_float(x.dtype) else "float(int(a - c)) * b"
    return pointwise(gpu, expression, x, scale, zero_point, dtype=dtype)


@op("QuantizeLinear", since=10)
def quantize_linear(
    gpu: Device,
    x: GpuTensor,
    scale: GpuTensor,
    zero_point: GpuTensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
    opset: int,
) -> GpuTensor:
    dtype = element_type(output_dtype) if output_dtype else zero_point.dtype if zero_point else np.dtype(np.uint8)
    _expect("input", x.dtype, *_REALS, "int32")
    _expect("scale", scale.dtype, *_REALS, "int32", "float8_e8m0fnu")
    _expect("result", dtype, *_CODES)
    working = _precision(precision, scale.dtype, opset)
    values, scale, zero_point = _aligned(gpu, x, scale, zero_point, dtype, axis, block_size)
    values, scale = cast(gpu, values, working), cast(gpu, scale, working)
    if working.itemsize < 4:
        values, scale = pointwise(gpu, "ieee_div(a, b)", values, scale), gpu.tensor(np.ones((), working))
        narrow(gpu, values, working)
    zero_point = zero_point or gpu.tensor(np.zeros((), dtype))
    return quantize(gpu, values, scale, zero_point, saturate=bool(saturate), opset=opset).reshape(*x.shape)


def _precision(stated: int, scale: DType, opset: int) -> DType:
    """The type in which QuantizeLinear divides."""
    if stated:
        _expect("precision", element_type(stated), *_REALS, "float64")
        return element_type(stated)
    if scale.name in _REALS and opset >= _STATES_PRECISION:
        return scale
    return np.dtype(np.float32 if is_float(scale) else np.float64)


@op("DequantizeLinear", since=10)
def dequantize_linear(
    gpu: Device,
    x: GpuTensor,
    scale: GpuTensor,
    zero_point: GpuTensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> GpuTensor:
    dtype = element_type(output_dtype) if output_dtype else scale.dtype
    _expect("input", x.dtype, *_CODES, "int32")
    _expect("scale", scale.dtype, *_REALS, "float8_e8m0fnu")
    _expect("result", dtype, *_REALS)
    return dequantize(gpu, *_aligned(gpu, x, scale, zero_point, x.dtype, axis, block_size), dtype).reshape(*x.shape)


@op("DynamicQuantizeLinear")
def dynamic_quantize_linear(gpu: Device, x: GpuTensor) -> tuple[GpuTensor, GpuTensor, GpuTensor]:
    _expect("input", x.dtype, "float32")
    above, below = (strided.full(gpu, (), np.zeros((), np.uint32)) for _ in range(2))
    threads = -(-x.size // _EXTENT_RUN)
    gpu.launch(
        "ops/conversion/extent.glsl",
        reads={"x": bits(x)},
        writes={"above": above, "below": below},
        threads=threads,
        uniforms={"count": x.size, "stride": threads},
    )
    scale = pointwise(gpu, "dynamic_scale(a, b)", above, below, dtype=np.float32, shader=_SHADER)
    zero_point = quantize(gpu, GpuTensor(below.memory, (), x.dtype), scale, gpu.tensor(np.zeros((), np.uint8)))
    return quantize(gpu, x, scale, zero_point), scale, zero_point


def _expect(role: str, dtype: DType, *allowed: str) -> None:
    if dtype.name not in allowed:
        raise Invalid(f"its {role} cannot be {dtype.name}")


def _aligned(
    gpu: Device, x: GpuTensor, scale: GpuTensor, zero_point: GpuTensor | None, code: DType, axis: int, block: int
) -> tuple[GpuTensor, GpuTensor, GpuTensor | None]:
    """The three operands in shapes that broadcast."""
    if zero_point:
        if zero_point.dtype != code:
            raise Invalid(f"its zero point must be {code.name}, and is {zero_point.dtype.name}")
        if zero_point.shape != scale.shape and not zero_point.size == scale.size == 1:
            shapes = f"{text.shape(scale.shape)} and {text.shape(zero_point.shape)}"
            raise Invalid(f"its scale and zero point must have one shape, and are {shapes}")
    if block < 0:
        raise Invalid(f"its block size is {block}")
    if scale.size == 1 and scale.rank <= 1:
        return x, scale.reshape(), zero_point and zero_point.reshape()

    axis = axis_of(axis, x.rank)
    outer, length, inner = around(x.shape, axis)
    blocks = -(-length // block) if block else length
    wanted = with_dim(x.shape, axis, blocks) if block else (length,)
    if scale.shape != wanted:
        raise Invalid(f"its scale must have the shape {text.shape(wanted)}, and has {text.shape(scale.shape)}")
    block = min(block, length) if block else 1
    ragged = blocks * block != length

    def spread(parameter: GpuTensor) -> GpuTensor:
        grouped = parameter.reshape(*((length, 1, 1) if parameter.rank < x.rank else (outer, blocks, 1, inner)))
        if not ragged:
            return grouped
        # No broadcast describes a short last block: repeat each value, then cut the excess off.
        repeated = strided.expand(gpu, grouped, (outer, blocks, block, inner))
        return strided.gather(gpu, repeated, (outer, length, inner), strides_of((outer, blocks * block, inner)))

    shape = (outer, length, inner) if ragged else (outer, blocks, block, inner)
    return x.reshape(*shape), spread(scale), zero_point and spread(zero_point)
