"""Conversions between element types, each with one correct rounding."""

from collections.abc import Sequence
from functools import cache

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike
from onnx import helper

from onnxscope.backends.gpu.device import Device, bits
from onnxscope.backends.gpu.errors import Invalid
from onnxscope.backends.gpu.narrow import narrow
from onnxscope.backends.gpu.ops.common.layout import choice
from onnxscope.backends.gpu.ops.elementwise.pointwise import pointwise
from onnxscope.backends.gpu.ops.movement import strided
from onnxscope.backends.gpu.registry import op
from onnxscope.backends.gpu.storage import storage
from onnxscope.backends.gpu.tensor import GpuTensor
from onnxscope.tensors import Array, DType, is_float

_POWERS_OF_TWO = np.dtype(ml_dtypes.float8_e8m0fnu)
_ROUNDS_UP_FROM = {"up": 1e-9, "nearest": 0.5, "down": 1.0}
_SATURATES_ALL_INFINITIES = 24
"""Before this opset, infinity becomes NaN in the formats without a negative zero."""


def element_type(code: int) -> DType:
    """The type that an attribute names."""
    try:
        return np.dtype(helper.tensor_dtype_to_np_dtype(code))
    except KeyError:
        raise Invalid(f"{code!r} is not an element type") from None


def cast(
    gpu: Device,
    x: GpuTensor,
    dtype: DTypeLike,
    *,
    saturate: bool = True,
    round_mode: str = "up",
    opset: int = _SATURATES_ALL_INFINITIES,
) -> GpuTensor:
    """The result is already rounded or wrapped to its type. It is x itself if there is nothing to do."""
    target = np.dtype(dtype)
    held = storage(target).glsl
    if "c" in (x.dtype.kind, target.kind):
        raise Invalid("complex numbers cannot be cast")
    if target == x.dtype and not _is_minifloat(target):
        return x
    params: Sequence[float] = ()
    if target == _POWERS_OF_TWO:
        expression = f"to_power_of_two({_odd_float(x)}, p[0], p[1] != 0.0)"
        params = choice(_ROUNDS_UP_FROM, "round_mode", round_mode), saturate
    elif _is_minifloat(target):
        expression, params = to_minifloat(_odd_float(x), target, saturate, opset)
    elif is_float(target):
        expression = _odd_float(x) if target.itemsize == 2 else _double(x, odd=held == "float")
    else:
        expression = _whole(x, target)
    y = pointwise(gpu, expression, x, dtype=target, params=params, shader="ops/conversion/cast.glsl")
    if target.itemsize < 4:
        narrow(gpu, y, target)
        y.memory.sealed = True
    return y


def to_minifloat(value: str, dtype: DType, saturate: bool, opset: int) -> tuple[str, Sequence[float]]:
    """A pointwise expression that rounds the float `value` to a type of 8 bits or fewer, and its parameters."""
    limits = ml_dtypes.finfo(dtype)
    beyond = float(limits.max)
    if limits.bits < 8:
        value = f"without_nan({value})"
    elif not saturate:
        beyond = np.inf if dtype == ml_dtypes.float8_e5m2 else np.nan
    template = "to_minifloat({}, p)"
    if dtype.name.endswith("uz"):
        template = f"unsigned_zero({template})"
        value = value if opset >= _SATURATES_ALL_INFINITIES else f"without_inf({value})"
    return template.format(value), (limits.nmant, float(limits.smallest_normal), float(limits.max), beyond)


def _is_minifloat(dtype: DType) -> bool:
    return is_float(dtype) and dtype.itemsize == 1


def _double(x: GpuTensor, *, odd: bool) -> str:
    """An expression with a's value: exact, or if it has too many bits for a double, rounded to odd or to nearest."""
    if x.storage.glsl not in ("int64_t", "uint64_t"):
        return "a"
    word = x.storage.glsl.removesuffix("64_t")
    return f"{'odd' if odd else 'nearest'}_double(double({word}(a >> 32)), uint(a))"


def _odd_float(x: GpuTensor) -> str:
    return "a" if x.storage.glsl == "float" else f"odd_float(double({_double(x, odd=True)}))"


def _whole(x: GpuTensor, target: DType) -> str:
    """An expression whose low bits are a's value as an integer or a boolean."""
    if target.kind == "b":
        return "!is_zero(a)" if is_float(x.dtype) else "a != x0_t(0)"
    signed = "int64_t" if target.itemsize == 8 else "int"
    if not is_float(x.dtype):
        return f"{signed}(a)"
    if _width(target) < 8:
        # The specification does not say how these round. onnxruntime takes halves away from zero.
        return "int(trunc(a) + trunc(2.0 * (a - trunc(a))))"
    # Out of range is undefined, but C compilers wrap a negative number, and models rely on it.
    value = "double(a)" if target.itemsize == 8 else "a"  # NVIDIA converts a float to only 32 bits
    return f"a < 0.0 ? y_t({signed}({value})) : y_t({value})" if target.kind == "u" else value


def _width(dtype: DType) -> int:
    if dtype.kind in "bc":
        return 8 * dtype.itemsize
    return int((ml_dtypes.finfo(dtype) if is_float(dtype) else ml_dtypes.iinfo(dtype)).bits)


@op("Cast", since=6)
def cast_to(
    gpu: Device, x: GpuTensor, *, to: int = 0, saturate: int = 1, round_mode: str = "up", opset: int
) -> GpuTensor:
    return cast(gpu, x, element_type(to), saturate=bool(saturate), round_mode=round_mode, opset=opset)


@op("CastLike")
def cast_like(
    gpu: Device, x: GpuTensor, like: GpuTensor, *, saturate: int = 1, round_mode: str = "up", opset: int
) -> GpuTensor:
    return cast(gpu, x, like.dtype, saturate=bool(saturate), round_mode=round_mode, opset=opset)


@op("BitCast")
def bit_cast(gpu: Device, x: GpuTensor, *, to: int = 0) -> GpuTensor:
    y = gpu.empty(x.shape, element_type(to))
    if _width(x.dtype) != _width(y.dtype):
        raise Invalid(f"{x.dtype.name} and {y.dtype.name} do not have the same width")
    if x.dtype.itemsize >= 4:
        strided.copy(gpu, [x.size], x, [1], 0, y, [1], 0)
        return y
    keys, values = _recoding(x.dtype, y.dtype)
    gpu.launch(
        "ops/conversion/recode.glsl",
        reads={"x": bits(x), "keys": gpu.tensor(keys), "values": gpu.tensor(values)},
        writes={"y": bits(y)},
        threads=x.size,
        uniforms={"count": keys.size},
    )
    y.memory.sealed = True  # Rounding would quieten a signalling NaN.
    return y


@cache
def _recoding(source: DType, target: DType) -> tuple[Array, Array]:
    """Narrow types are held widened. These are the words that hold each bit pattern as `source`, and as `target`."""
    codes = np.arange(1 << _width(source), dtype=f"u{source.itemsize}").view(source)
    with np.errstate(all="ignore"):
        keys = codes.astype(storage(source).dtype)
        if is_float(source):  # Kernels make NaNs of both signs, whether or not the format tells them apart.
            nans = np.array([np.nan, -np.nan], np.float32)
            keys, codes = np.concatenate([nans, keys]), np.concatenate([nans.astype(source), codes])
        words, first = np.unique(keys.view(np.uint32), return_index=True)
        return words, codes[first].view(target).astype(storage(target).dtype).view(np.uint32)
