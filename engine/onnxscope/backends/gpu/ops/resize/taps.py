"""Which input samples make each output sample along one axis, and with what weights."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from onnxscope.backends.gpu.ops.resize.geometry import Axis
from onnxscope.tensors import Array


def _round(at: Array, ties: Callable[[Array], Array]) -> Array:
    """A half that the arithmetic missed by its own rounding is still a tie."""
    tied = np.abs(at - np.floor(at) - 0.5) <= 8 * np.finfo(at.dtype).eps
    return np.where(tied, ties(at), np.rint(at))


Rounding = Callable[[Array], Array]

ROUNDINGS: Mapping[str, Rounding] = {
    "round_prefer_floor": lambda at: _round(at, np.floor),
    "round_prefer_ceil": lambda at: _round(at, np.ceil),
    "floor": np.floor,
    "ceil": np.ceil,
}


class Taps(NamedTuple):
    """A row of source indices for each position, and a row of their weights."""

    indices: Array
    weights: Array


@dataclass(frozen=True)
class Filter:
    cubic: bool
    coefficient: float = -0.75
    antialias: bool = False
    exclude_outside: bool = False

    def weight(self, d: Array) -> Array:
        """At a distance of `d` samples. The cubics are factored so that they are exactly 0 at 1 and 2."""
        if not self.cubic:
            return np.where(d < 1, 1 - d, 0)
        a = self.coefficient
        far = np.where(d < 2, a * (d - 1) * (d - 2) ** 2, 0)
        return np.where(d < 1, (d - 1) * ((a + 2) * d * d - d - 1), far)

    def taps(self, axis: Axis, at: Array) -> Taps:
        shrink = min(float(axis.scale), 1.0) if self.antialias else 1.0
        reach = math.ceil((2 if self.cubic else 1) / shrink)
        centres = at.astype(np.float64)[:, None]
        indices = np.floor(centres) + np.arange(1 - reach, reach + 1)
        weights = self.weight(np.abs(indices - centres) * shrink)
        clamped = indices.clip(0, axis.source - 1)
        if self.exclude_outside:
            weights[clamped != indices] = 0
        totals = weights.sum(axis=1, keepdims=True)
        return Taps(clamped, weights / np.where(totals == 0, 1, totals))
