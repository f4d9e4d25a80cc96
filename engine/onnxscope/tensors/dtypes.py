"""Kinds of element type, and the precisions that set the default tolerances."""

from enum import Enum
from functools import cache

import numpy as np

from onnxscope.tensors.value import Array, DType

HALF_MAX = 65504.0


@cache
def is_float(dtype: DType) -> bool:
    """True for bfloat16 and the 8-, 6- and 4-bit floats too, which numpy's own test misses."""
    return "float" in dtype.name


def is_numeric(dtype: DType) -> bool:
    """Booleans, integers and floats; not strings or complex numbers."""
    return dtype.kind not in "OSUc"


def round_to_half(array: Array) -> Array:
    """A float32 array with the values that float16 would hold. Arrays of other types pass unchanged."""
    if array.dtype != np.float32:
        return array
    with np.errstate(over="ignore", invalid="ignore"):
        return array.astype(np.float16).astype(array.dtype)


class Precision(Enum):
    """From the highest to the lowest, each with its default tolerances for a node and for the outputs."""

    FP32 = 1e-4, 1e-3
    FP16 = 5e-3, 1e-2
    COARSE = 0.2, 5e-2
    """bfloat16, the smaller floats, and quantised values."""

    def __init__(self, node_tolerance: float, tolerance: float) -> None:
        self.node_tolerance = node_tolerance
        self.tolerance = tolerance

    @staticmethod
    def of(dtype: DType) -> "Precision":
        if not is_float(dtype) or dtype.itemsize >= 4:
            return Precision.FP32
        return Precision.FP16 if dtype == np.float16 else Precision.COARSE

    def lower(self, other: "Precision") -> "Precision":
        return self if self.tolerance >= other.tolerance else other
