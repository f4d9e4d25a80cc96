"""Measures any value, on the host or on its device. The results are small, and outlive the value."""

from functools import lru_cache

import numpy as np
from msgspec import Struct

from onnxscope import text
from onnxscope.tensors.difference import Difference, of_arrays, worst
from onnxscope.tensors.dtypes import is_numeric
from onnxscope.tensors.statistics import Statistics, of_array
from onnxscope.tensors.value import TENSORS, DeviceTensor, DType, Shape, Value, to_host

_FEW = 8


class Summary(Struct, frozen=True):
    """A tensor has a dtype and a shape, and statistics if it is numeric. Any other value has only a description."""

    description: str
    dtype: DType | None = None
    shape: Shape | None = None
    statistics: Statistics | None = None


def describe(value: Value) -> str:
    if isinstance(value, TENSORS):
        return _describe_tensor(value.dtype, value.shape)
    if value is None:
        return "empty optional"
    return f"{'sequence' if isinstance(value, list) else 'map'} of {len(value)}"


@lru_cache(1024)
def _describe_tensor(dtype: DType, shape: Shape) -> str:
    return f"{'string' if dtype.kind == 'O' else dtype} {text.shape(shape)}"


def summarise(value: Value) -> Summary:
    if not isinstance(value, TENSORS):
        return Summary(describe(value))
    dtype, shape, statistics = value.dtype, value.shape, None
    if isinstance(value, DeviceTensor):
        statistics = value.statistics() if is_numeric(dtype) else None
    elif dtype.kind == "i" and value.size <= _FEW:
        return _of_dimensions(dtype, shape, value.tobytes())
    elif is_numeric(dtype):
        statistics = of_array(value)
    return Summary(_describe_tensor(dtype, shape), dtype, shape, statistics)


@lru_cache(1024)
def _of_dimensions(dtype: DType, shape: Shape, data: bytes) -> Summary:
    """Half of an exported model's nodes may be shape arithmetic, with the same few results."""
    return Summary(_describe_tensor(dtype, shape), dtype, shape, of_array(np.frombuffer(data, dtype)))


def difference(a: Value, b: Value) -> Difference:
    if isinstance(a, TENSORS) and isinstance(b, TENSORS):
        if a.shape != b.shape:
            return Difference(1.0, incomparable=f"shape {text.shape(b.shape)}, not {text.shape(a.shape)}")
        if not isinstance(b, DeviceTensor):
            return of_arrays(to_host(a), b)
        return begun() if (begun := b.begin_difference(a)) else of_arrays(to_host(a), b.numpy())
    if isinstance(a, list) and isinstance(b, list) and len(a) == len(b):
        return worst(map(difference, a, b), 0.0)
    if isinstance(a, dict) and isinstance(b, dict) and a.keys() == b.keys():
        return of_arrays(np.array(list(a.values())), np.array([b[key] for key in a]))
    if a is None and b is None:
        return Difference()
    return Difference(1.0, incomparable=f"{describe(b)}, not {describe(a)}")
