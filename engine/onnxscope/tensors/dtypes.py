"""Kinds of element type, and the precisions that set the default tolerances."""

from enum import Enum
from functools import cache

import ml_dtypes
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

    FP32 = 1e-4, 1e-3, "fp32"
    TF32 = 5e-3, 1e-2, "TF32"
    """Products of float32 values that are cut to float16's digits, but keep their range."""
    FP16 = 5e-3, 1e-2, "fp16"
    BF16 = 4e-2, 5e-2, "bf16"
    """A runtime that computes float32 tensors in bfloat16, which has an eighth of float16's precision."""
    COARSE = 0.2, 5e-2, "low precision"
    """Tensors of bfloat16 and the smaller floats, and quantised values."""

    def __init__(self, node_tolerance: float, tolerance: float, title: str) -> None:
        self.title = title
        self.node_tolerance = node_tolerance
        self.tolerance = tolerance

    @staticmethod
    def of(dtype: DType) -> "Precision":
        if not is_float(dtype) or dtype.itemsize >= 4:
            return Precision.FP32
        return Precision.FP16 if dtype == np.float16 else Precision.COARSE

    def lower(self, other: "Precision") -> "Precision":
        return self if self is other or _RANKS[self] >= _RANKS[other] else other

    @property
    def narrows(self) -> bool:
        """A lane of this precision holds float32 tensors in a narrower type."""
        return self is Precision.FP16 or self is Precision.BF16

    def narrow(self, array: Array) -> Array:
        if self is Precision.BF16 and array.dtype == np.float32:
            return array.astype(ml_dtypes.bfloat16).astype(array.dtype)
        return round_to_half(array) if self is Precision.FP16 else array


_RANKS = {precision: rank for rank, precision in enumerate(Precision)}
