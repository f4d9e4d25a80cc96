"""What one tensor holds."""

import math

import numpy as np
from msgspec import Struct

from onnxscope.tensors.dtypes import is_float
from onnxscope.tensors.value import Array

BLOCK = 10_000
"""Elements that are measured at a time: their float64 copies stay in the cache, and OpenBLAS starts no thread."""
_ONES = np.ones(BLOCK)


class Statistics(Struct, frozen=True):
    """Extremes, mean and deviation are over the finite elements, and NaN if there are none. Indices are flat."""

    count: int
    nans: int = 0
    positive_infs: int = 0
    negative_infs: int = 0
    zeros: int = 0
    minimum: float = math.nan
    maximum: float = math.nan
    mean: float = math.nan
    deviation: float = math.nan
    minimum_at: int | None = None
    maximum_at: int | None = None
    first_nonfinite_at: int | None = None

    @property
    def infs(self) -> int:
        return self.positive_infs + self.negative_infs

    @property
    def nonfinite(self) -> int:
        return self.nans + self.infs

    @property
    def max_abs(self) -> float:
        """Of the finite elements."""
        return max(abs(self.minimum), abs(self.maximum))


def of_array(array: Array) -> Statistics:
    flat = as_builtin(array).reshape(-1)
    if not flat.size:
        return Statistics(0)
    if flat.size == 1 and math.isfinite(only := flat.item()):  # as most of shape arithmetic is
        return Statistics(1, 0, 0, 0, int(not only), only, only, float(only), 0.0, 0, 0)
    # argmin and argmax stop at a NaN, so a finite pair of extremes proves every element finite.
    low, high = int(flat.argmin()), int(flat.argmax())
    finite, nans, positive, negative, first = flat, 0, 0, 0, None
    minimum, maximum = flat.item(low), flat.item(high)
    if not (math.isfinite(minimum) and math.isfinite(maximum)):
        good = np.isfinite(flat)
        finite, first = flat[good], int(good.argmin())
        positive, negative = int((flat == np.inf).sum()), int((flat == -np.inf).sum())
        nans = flat.size - finite.size - positive - negative
        if not finite.size:
            return Statistics(flat.size, nans, positive, negative, first_nonfinite_at=first)
        low, high = int(np.where(good, flat, np.inf).argmin()), int(np.where(good, flat, -np.inf).argmax())
        minimum, maximum = flat.item(low), flat.item(high)
    mean, deviation = (float(minimum), 0.0) if minimum == maximum else _moments(finite, minimum, maximum)
    zeros = int(np.count_nonzero(flat == 0)) if minimum <= 0 <= maximum else 0
    return Statistics(flat.size, nans, positive, negative, zeros, minimum, maximum, mean, deviation, low, high, first)


def as_builtin(array: Array) -> Array:
    """The same numbers in a type that numpy computes with natively."""
    if is_float(array.dtype):
        return array if array.itemsize >= 4 else array.astype(np.float32)
    return array if array.dtype.kind in "iu" else array.astype(np.int8)


def _moments(values: Array, minimum: float, maximum: float) -> tuple[float, float]:
    """Mean and standard deviation in float64, a block at a time, and about the first value unless zero is in range."""
    scale = 1.0 if values.itemsize < 8 else float(max(-minimum, maximum))  # so that no square overflows or vanishes
    origin, total, squares = 0.0 if minimum <= 0 <= maximum else float(values[0]) / scale, 0.0, 0.0
    for start in range(0, values.size, BLOCK):
        block = values[start : start + BLOCK].astype(np.float64)
        if scale != 1:
            block /= scale
        if origin:
            block -= origin
        total += float(block.dot(_ONES[: block.size]))
        squares += float(block.dot(block))
    mean = total / values.size
    return (origin + mean) * scale, math.sqrt(max(squares / values.size - mean * mean, 0.0)) * scale
