"""Casts and quantisation."""

from typing import Any

import ml_dtypes
import numpy as np
from onnx import helper

from onnxscope.backends.cpu.corrections.table import corrects
from onnxscope.backends.cpu.evaluator import evaluate, evaluate_as
from onnxscope.model import Node
from onnxscope.tensors import Array, DType, is_float

_SMALL_INTEGERS = ("int4", "uint4", "int2", "uint2")


@corrects("Cast", "CastLike")
def cast(node: Node, x: Array, *like: Array) -> Any:
    (y,) = evaluate(node, [x, *like])
    if y.dtype.name in _SMALL_INTEGERS and is_float(x.dtype):
        # The specification does not say how these round. onnxruntime takes halves away from zero.
        wide = x.astype(np.float64)
        return np.trunc(wide + np.copysign(0.5, wide)).astype(np.int64).astype(y.dtype)
    if y.dtype == ml_dtypes.float8_e8m0fnu and x.dtype != object:
        limits, size = ml_dtypes.finfo(y.dtype), np.abs(x.astype(np.float64))
        if node.attributes.get("saturate", 1):
            return np.where(size > float(limits.max), limits.max, y)
        return np.where((size > float(limits.max)) | (size < float(limits.min)), y.dtype.type(np.nan), y)
    return y


@corrects("DequantizeLinear", before=19)
def early_dequantize(node: Node, *values: Array | None) -> Any:
    return evaluate_as(node.op, 19, *(value for value in values if value is not None), **node.attributes)


@corrects("QuantizeLinear")
def quantize(node: Node, x: Array, scale: Array, zero_point: Array | None = None) -> Any:
    """onnx.reference converts to int32 before it saturates."""
    get = node.attributes.get
    dtype = _type(get("output_dtype"), np.dtype(np.uint8) if zero_point is None else zero_point.dtype)
    if is_float(dtype):
        return evaluate(node, [x, scale, zero_point][: len(node.inputs)])[0]
    # Opset 23 says that it divides in the scale's type. Before that it is left open, and onnxruntime uses float32.
    own = scale.dtype if node.opset >= 23 and scale.dtype.itemsize > 1 else np.dtype(np.float32)
    working = _type(get("precision"), own if is_float(scale.dtype) else np.dtype(np.float64))
    steps = x.astype(working) / _spread(node, scale, x).astype(working)
    return _codes(steps, 0 if zero_point is None else _spread(node, zero_point, x).astype(np.int64), dtype)


@corrects("DynamicQuantizeLinear")
def dynamic_quantize(node: Node, x: Array) -> tuple[Array, Array, Array]:
    low, high, byte = x.min(initial=0), x.max(initial=0), np.dtype(np.uint8)
    scale = np.asarray(1 if low == high else (high - low) / 255, x.dtype)
    zero_point = _codes(-low / scale, 0, byte)
    return _codes(x / scale, zero_point, byte), scale, zero_point


def _codes(steps: Array, zero_point: Array | int, dtype: DType) -> Array:
    """NaN becomes the lowest code, as in onnxruntime."""
    limits = ml_dtypes.iinfo(dtype)
    codes = np.fmin(np.fmax(np.rint(steps.astype(np.float64)) + zero_point, limits.min), limits.max)
    return np.asarray(codes.astype(np.int64), dtype)


def _type(code: int | None, default: DType) -> DType:
    return helper.tensor_dtype_to_np_dtype(code) if code else default


def _spread(node: Node, parameter: Array, x: Array) -> Array:
    """A scale or zero point in a shape that broadcasts with x."""
    axis, block = node.attributes.get("axis", 1), node.attributes.get("block_size", 0)
    if parameter.size == 1:
        return parameter.reshape(())
    if block:
        return np.asarray(parameter.take(np.arange(x.shape[axis]) // block, axis))
    return parameter.reshape(x.shape[axis], *[1] * (x.ndim - 1 - axis % x.ndim))
