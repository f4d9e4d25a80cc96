"""Measures any value, on the host or on its device. The results are small, and outlive the value."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from onnxscope import text
from onnxscope.tensors.difference import Difference, of_arrays, worst
from onnxscope.tensors.dtypes import is_numeric
from onnxscope.tensors.statistics import Statistics, of_array
from onnxscope.tensors.value import DeviceTensor, DType, Shape, Value, to_host


@dataclass(frozen=True, slots=True)
class Summary:
    """A tensor has a dtype and a shape, and statistics if it is numeric. Any other value has only a description."""

    description: str
    dtype: DType | None = None
    shape: Shape | None = None
    statistics: Statistics | None = None


def describe(value: Value) -> str:
    if isinstance(value, np.ndarray | DeviceTensor):
        return _describe_tensor(value.dtype, value.shape)
    if value is None:
        return "empty optional"
    return f"{'sequence' if isinstance(value, list) else 'map'} of {len(value)}"


@lru_cache(1024)
def _describe_tensor(dtype: DType, shape: Shape) -> str:
    return f"{'string' if dtype.kind == 'O' else dtype} {text.shape(shape)}"


def summarise(value: Value) -> Summary:
    if isinstance(value, DeviceTensor):
        statistics = value.statistics() if is_numeric(value.dtype) else None
        return Summary(describe(value), value.dtype, value.shape, statistics)
    if isinstance(value, np.ndarray):
        return Summary(describe(value), value.dtype, value.shape, of_array(value) if is_numeric(value.dtype) else None)
    return Summary(describe(value))


def difference(a: Value, b: Value) -> Difference:
    if isinstance(a, np.ndarray | DeviceTensor) and isinstance(b, np.ndarray | DeviceTensor):
        if a.shape != b.shape:
            return Difference(1.0, incomparable=f"shape {text.shape(b.shape)}, not {text.shape(a.shape)}")
        return b.difference(a) if isinstance(b, DeviceTensor) else of_arrays(to_host(a), b)
    if isinstance(a, list) and isinstance(b, list) and len(a) == len(b):
        return worst(map(difference, a, b), 0.0)
    if isinstance(a, dict) and isinstance(b, dict) and a.keys() == b.keys():
        return of_arrays(np.array(list(a.values())), np.array([b[key] for key in a]))
    if a is None and b is None:
        return Difference()
    return Difference(1.0, incomparable=f"{describe(b)}, not {describe(a)}")
