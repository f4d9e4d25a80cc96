"""How far lane B's tensor is from lane A's."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from onnxscope import text
from onnxscope.tensors.dtypes import is_float, is_numeric
from onnxscope.tensors.statistics import BLOCK, as_builtin
from onnxscope.tensors.value import Array

MASK_LEVEL = -8192.0
"""Elements of A at or below this are measured apart: they are attention masks, whose size would drown a fault."""


@dataclass(frozen=True, slots=True)
class Part:
    """Slices along one axis, each of which is past tolerance by itself."""

    axis: int
    indices: tuple[int, ...]
    error: float
    words: str
    """Such as `channels 4 to 9 (axis 1) are all zero`."""
    worst_at: int
    """Flat index of their largest difference."""


@dataclass(frozen=True, slots=True)
class Difference:
    error: float = 0.0
    """‖B − A‖ / ‖A‖ over the elements finite in both: the larger of the masked part's and the rest's."""
    max_abs: float = 0.0
    cosine: float = 1.0
    nonfinite: int = 0
    """Elements that differ in kind: finite, +inf, −inf or NaN."""
    unequal: int = 0
    """Elements that differ at all. Zeros of opposite sign do; two NaNs do not."""
    exact: bool = False
    """The values are integers, booleans or strings, so that any unequal element is past tolerance."""
    worst_at: int | None = None
    """Flat index of the first non-finite disagreement, else of the largest difference."""
    incomparable: str = ""
    """Why the two cannot be compared element by element, such as their shapes."""
    part: Part | None = None
    """Only outputs, and the nodes that are looked into, are judged by their parts. One is past any tolerance."""
    tolerance: float | None = None
    """An output's own, which takes the place of any other."""

    @property
    def identical(self) -> bool:
        return not (self.unequal or self.incomparable)

    @property
    def closeness(self) -> str:
        return "identical" if self.identical else f"within {text.error(self.error)}"

    @property
    def snr(self) -> float:
        """In decibels."""
        return -20 * math.log10(self.error) if self.error else math.inf

    @property
    def severity(self) -> tuple[bool, bool, float]:
        """Sorts from harmless to worst."""
        return (
            bool(self.nonfinite),
            bool(self.incomparable),
            max(self.error, self.part.error if self.hides_a_part and self.part else 0),
        )

    def within(self, tolerance: float) -> bool:
        if self.incomparable or self.nonfinite or self.part:
            return False
        return (
            not self.unequal if self.exact else self.error <= (tolerance if self.tolerance is None else self.tolerance)
        )

    @property
    def hides_a_part(self) -> bool:
        """The error of the whole would have passed."""
        return self.part is not None and self.error <= (self.tolerance or 0)

    def __str__(self) -> str:
        if self.incomparable:
            return self.incomparable
        if self.nonfinite:
            return f"{self.nonfinite:,} NaN/inf"
        if self.part and self.hides_a_part:
            return f"{text.error(self.part.error)} in part"
        return f"{self.unequal:,} unequal" if self.exact and self.unequal else text.error(self.error)


NOT_REACHED = Difference(1.0, incomparable="not reached")
_SAME = Difference(), Difference(exact=True)


def worst(differences: Iterable[Difference], tolerance: float) -> Difference:
    """The one to show for several tensors: one that fails, if any does."""
    each = [*differences] or [_SAME[0]]
    if each.count(each[0]) == len(each):
        return each[0]
    return max(each, key=lambda d: (not d.within(tolerance), d.severity, d.unequal))


def relative_error(difference_norm: float, reference_norm: float) -> float:
    return difference_norm / reference_norm if reference_norm else float(difference_norm > 0)


def of_arrays(a: Array, b: Array) -> Difference:
    """For arrays of one shape."""
    if a.dtype.kind == "c" and b.dtype.kind == "c":
        return of_arrays(np.stack([a.real, a.imag], -1), np.stack([b.real, b.imag], -1))
    exact = not (is_float(a.dtype) or is_float(b.dtype))
    if a.size <= BLOCK and a.dtype == b.dtype and a.dtype.kind != "O" and a.tobytes() == b.tobytes():
        return _SAME[exact]
    a, b = a.reshape(-1), b.reshape(-1)
    if not (is_numeric(a.dtype) and is_numeric(b.dtype)):
        differs = np.flatnonzero(a.astype(object) != b.astype(object))
        at = int(differs[0]) if differs.size else None
        return Difference(differs.size / max(a.size, 1), unequal=differs.size, exact=True, worst_at=at)
    if a.dtype == b.dtype and (a is b or np.array_equal(a.view(f"u{a.itemsize}"), b.view(f"u{b.itemsize}"))):
        return _SAME[exact]

    a, b = as_builtin(a), as_builtin(b)
    if a.dtype == b.dtype == np.float32 and (found := _of_ordinary_floats(a, b)):
        return found
    differs = a != b
    if not exact:
        differs |= np.signbit(a) != np.signbit(b)
        differs &= ~(np.isnan(a) & np.isnan(b))
    finite = np.isfinite(a) & np.isfinite(b)
    disagree = differs & ~finite
    a, b = np.where(finite, a, 0).astype(np.float64), np.where(finite, b, 0).astype(np.float64)
    with np.errstate(over="ignore"):
        gaps = np.abs(b - a)
    masked = a <= MASK_LEVEL
    parts = [(a[masked], b[masked]), (a[~masked], b[~masked])] if masked.any() else [(a, b)]
    return Difference(
        error=max(_error(*part) for part in parts),
        max_abs=float(gaps.max(initial=0)),
        cosine=_cosine(*parts[-1]),
        nonfinite=int(disagree.sum()),
        unequal=int(differs.sum()),
        exact=exact,
        worst_at=int((disagree if disagree.any() else gaps if gaps.any() else differs).argmax()) if a.size else None,
    )


def _of_ordinary_floats(a: Array, b: Array) -> Difference | None:
    """A block at a time, and with no scaling, as no float32's square overflows or vanishes in float64.

    None if they are equal, or have a mask, a NaN or an inf.
    """
    sums, max_abs, worst_at, unequal = np.zeros(4), 0.0, None, 0
    for start in range(0, a.size, BLOCK):
        x, y = a[start : start + BLOCK], b[start : start + BLOCK]
        if not (x.min() > MASK_LEVEL and x.max() < math.inf and np.isfinite(y).all()):
            return None
        unequal += int(np.count_nonzero(x.view(np.uint32) != y.view(np.uint32)))
        x, y = x.astype(np.float64), y.astype(np.float64)
        gaps = np.abs(y - x)
        sums += x.dot(x), y.dot(y), x.dot(y), gaps.dot(gaps)
        if gaps[at := int(gaps.argmax())] > max_abs:
            max_abs, worst_at = float(gaps[at]), start + at
    if worst_at is None:
        return None
    aa, bb, ab, dd = sums.tolist()
    cosine = min(ab / math.sqrt(aa * bb), 1.0) if aa and bb else 0.0
    return Difference(relative_error(math.sqrt(dd), math.sqrt(aa)), max_abs, cosine, 0, unequal, worst_at=worst_at)


def _norm(values: Array) -> float:
    scale = float(np.abs(values).max(initial=0))
    return scale * math.sqrt(np.square(values / scale).sum()) if scale else 0.0


def _error(a: Array, b: Array) -> float:
    scale = max(np.abs(a).max(initial=0), np.abs(b).max(initial=0)) or 1.0
    return relative_error(_norm(b / scale - a / scale), _norm(a / scale))


def _cosine(a: Array, b: Array) -> float:
    a, b = (values / (np.abs(values).max(initial=0) or 1.0) for values in (a, b))
    norms = _norm(a) * _norm(b)
    return min(float((a * b).sum()) / norms, 1.0) if norms else float(not (a.any() or b.any()))
