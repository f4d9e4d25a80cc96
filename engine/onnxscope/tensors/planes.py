"""A stack of two-dimensional cuts through a tensor, reduced for views wherever the tensor lives."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Self

import numpy as np

from onnxscope.tensors.colours import Scale
from onnxscope.tensors.dtypes import is_float
from onnxscope.tensors.slicing import Slicing
from onnxscope.tensors.statistics import as_builtin
from onnxscope.tensors.value import Array, DeviceTensor, Shape

ALL = slice(None)


@dataclass(frozen=True)
class Survey:
    """One entry for each plane. The extremes are of its finite elements; with none, they are +inf and −inf."""

    minimum: Array
    maximum: Array
    nonfinite: Array

    def worst_first(self, *, by_maximum: bool) -> list[int]:
        """The planes with the most NaN and inf come first; ties keep their order."""
        order: list[int] = np.lexsort((-self.maximum, -self.nonfinite) if by_maximum else (-self.nonfinite,)).tolist()
        return order


class Planes(ABC):
    shape: Shape
    """Planes, rows and columns."""

    @abstractmethod
    def cut(self, planes: slice = ALL, rows: slice = ALL, columns: slice = ALL) -> Self:
        """A part, with nothing copied."""

    @abstractmethod
    def numpy(self) -> Array:
        """Reads these elements, and no others, back."""

    @abstractmethod
    def shrink(self, rows: int, columns: int, centre: float) -> Planes:
        """One element for each block of this size, a power of two: its NaN, or else the one furthest from `centre`.

        Averaging or skipping would hide the one bad element that the user is looking for.
        """

    @abstractmethod
    def survey(self) -> Survey: ...

    @abstractmethod
    def histogram(self, scale: Scale, bins: int) -> Array:
        """Counts the finite elements. Those beyond the scale are in its end bins."""

    @abstractmethod
    def _gap(self, other: Self, relative: bool) -> Planes: ...

    def _adopt(self, other: Planes) -> Planes:
        """`other`, on this one's device if it has one."""
        return other


def gap(a: Planes, b: Planes, *, relative: bool = False) -> Planes:
    """|B − A|, or that over |A| with 1 where only A is zero. It is computed on the device if either is there.

    It is NaN or inf only where the two differ in kind, and zero where they are the same non-finite value.
    """
    return b._adopt(a)._gap(a._adopt(b), relative)


def planes_of(tensor: Array | DeviceTensor, slicing: Slicing) -> Planes:
    """Every channel of a tensor that is not empty. The slicing may be of any shape with as many elements."""
    if isinstance(tensor, DeviceTensor):
        return tensor.planes(slicing)
    shown = [axis for axis in slicing.axes if axis is not None]
    part = tensor.reshape(slicing.shape)[
        (*(ALL if axis in shown else at for axis, at in enumerate(slicing.index)), ...)
    ]
    return HostPlanes(part.transpose([sorted(shown).index(axis) for axis in shown]).reshape(slicing.lengths))


def block_for(length: int, limit: int) -> int:
    """The least power of two that shrinks `length` to at most `limit`."""
    return 1 << (-(-length // limit) - 1).bit_length()


def as_real(array: Array) -> Array:
    """As float32 or float64."""
    return as_builtin(array) if is_float(array.dtype) else array.astype(np.float64)


class HostPlanes(Planes):
    def __init__(self, array: Array) -> None:
        self.array = array
        self.shape = array.shape

    def cut(self, planes: slice = ALL, rows: slice = ALL, columns: slice = ALL) -> Self:
        return type(self)(self.array[planes, rows, columns])

    def numpy(self) -> Array:
        return self.array

    def shrink(self, rows: int, columns: int, centre: float) -> Planes:
        lowest = highest = as_real(self.array)
        for axis, block in ((1, rows), (2, columns)):
            for _ in range(block.bit_length() - 1):
                lowest, highest = _halve(lowest, axis, np.minimum), _halve(highest, axis, np.maximum)
        with np.errstate(all="ignore"):
            return HostPlanes(np.where(0.5 * lowest + 0.5 * highest < centre, lowest, highest))

    def survey(self) -> Survey:
        values = as_real(self.array)
        minimum, maximum = values.min((1, 2)), values.max((1, 2))
        if np.isfinite([minimum, maximum]).all():
            return Survey(minimum, maximum, np.zeros(len(values), int))
        finite = np.isfinite(values)
        minimum, maximum = np.where(finite, values, np.inf).min((1, 2)), np.where(finite, values, -np.inf).max((1, 2))
        return Survey(minimum, maximum, (~finite).sum((1, 2)))

    def histogram(self, scale: Scale, bins: int) -> Array:
        counts, flat = np.zeros(bins + 1, np.int64), self.array.reshape(-1)
        for start in range(0, flat.size, 1 << 16):
            block = as_real(flat[start : start + (1 << 16)])
            counts += np.bincount((scale.position(block[np.isfinite(block)]) * bins).astype(np.intp), None, bins + 1)
        counts[bins - 1] += counts[bins]
        return counts[:bins]

    def _gap(self, other: Self, relative: bool) -> Planes:
        a, b = as_real(self.array), as_real(other.array)
        with np.errstate(all="ignore"):
            gaps = np.abs(b - a)
            if self.array.dtype == other.array.dtype and self.array.dtype.kind in "iu":  # exact past 2⁵³ too
                high, low = (pick(self.array, other.array).astype(np.uint64) for pick in (np.maximum, np.minimum))
                gaps = (high - low).astype(np.float64)
            if relative:
                gaps = np.where(a == 0, gaps > 0, gaps / np.abs(a))
            if not np.isfinite(gaps.max()):
                same, nan = (a == b) | (np.isnan(a) & np.isnan(b)), np.isnan(a) | np.isnan(b)
                odd = np.select([same, nan], [0, np.nan], np.inf).astype(gaps.dtype)
                gaps = np.where(np.isfinite(a) & np.isfinite(b), np.minimum(gaps, np.finfo(gaps.dtype).max), odd)
        return HostPlanes(gaps)


def _halve(values: Array, axis: int, pick: np.ufunc) -> Array:
    values = values.swapaxes(0, axis)
    result = values[::2].copy("K")
    pairs = result[: len(values) // 2]
    pick(pairs, values[1::2], out=pairs)
    return result.swapaxes(0, axis)
