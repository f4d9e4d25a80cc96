"""Where each sample of a Resize or Upsample lies in its input. The errata need this without onnx.reference."""

import math
from collections.abc import Callable, Mapping
from fractions import Fraction
from typing import Any

import numpy as np
from msgspec import Struct

from onnxscope.model import Node
from onnxscope.tensors import Array

CROP = "tf_crop_and_resize"

RADII = {"nearest": 0, "linear": 1, "bilinear": 1, "cubic": 2, "bicubic": 2}

_FLOAT32_LENGTH = 1 << 22

# The specification's formulas for sample x of m, in an axis of n, at scale s. They take fractions or float32 alike.
_COORDINATES: Mapping[str, Callable[..., Any]] = {
    "half_pixel": lambda x, n, m, s, half, roi: (x + half) / s - half,
    "half_pixel_symmetric": lambda x, n, m, s, half, roi: n * half * (1 - m / (s * n)) + (x + half) / s - half,
    "pytorch_half_pixel": lambda x, n, m, s, half, roi: (x + half) / s - half if m > 1 else x * 0,
    "align_corners": lambda x, n, m, s, half, roi: x * (n - 1) / max(m - 1, 1),
    "asymmetric": lambda x, n, m, s, half, roi: x / s,
    "tf_half_pixel_for_nn": lambda x, n, m, s, half, roi: (x + half) / s,
    CROP: lambda x, n, m, s, half, roi: (
        roi[0] * (n - 1) + x * (roi[1] - roi[0]) * (n - 1) / (m - 1) if m > 1 else x + half * sum(roi) * (n - 1)
    ),
}

_TIE = 1e-6
"""onnxruntime takes a position this near to a half as a tie."""


class Line(Struct, frozen=True):
    """One resized axis."""

    axis: int
    source: int
    target: int
    scale: Fraction
    by_size: bool
    roi: tuple[float, float]
    transform: str
    rounding: str

    def rounded(self) -> Array:
        """The positions as onnxruntime works them out, in float32."""
        x = np.arange(self.target, dtype=np.float64 if self.transform == "half_pixel_symmetric" else np.float32)
        scale, roi = np.float32(float(self.scale)), np.array(self.roi, np.float32)
        return np.asarray(_COORDINATES[self.transform](x, self.source, self.target, scale, np.float32(0.5), roi), "f")

    def exact(self) -> Array:
        """Each formula is a straight line in x, so whole numbers give it with one rounding."""
        terms = self.source, self.target, self.scale, Fraction(1, 2), tuple(map(Fraction, self.roi))
        first, second = (_COORDINATES[self.transform](Fraction(x), *terms) for x in (0, 1))
        unit = math.lcm(first.denominator, second.denominator)
        start, step = int(first * unit), int((second - first) * unit)
        return np.array([(start + x * step) / unit for x in range(self.target)])

    def positions(self, *, nearest: bool, precise: bool = False) -> Array:
        """A float32 scale is itself rounded, and only in float32 is 3 / 0.6 the 5 that was meant. Sizes are exact."""
        whole = nearest and self.by_size and self.transform != CROP
        if whole or precise or max(self.source, self.target) > _FLOAT32_LENGTH:
            return self.exact()
        at = self.rounded()
        if self.transform == CROP and self.target > 1:
            at[-1] = np.float32(self.roi[1]) * (self.source - 1)
        return at

    def outside(self, at: Array) -> Array:
        """Which samples take the extrapolation value."""
        return ((at < 0) | (at > self.source - 1)) & (self.transform == CROP)

    def nearest(self, at: Array) -> Array:
        below, tie = np.floor(at), _TIE if at.dtype == np.float32 else 0
        up = {
            "floor": False,
            "ceil": at > below,
            "round_prefer_floor": at - below > 0.5 + tie,
            "round_prefer_ceil": at - below >= 0.5 - tie,
        }[self.rounding]
        return np.asarray((below + up).clip(0, self.source - 1), np.intp)

    def taps(self, node: Node, at: Array, radius: int) -> tuple[Array, Array]:
        """A row of indices for each position, and a row of their weights. An index past an edge stands for the edge."""
        get = node.attributes.get
        stretch = max(1.0, float(1 / self.scale)) if get("antialias") else 1.0
        reach, centres = math.ceil(radius * stretch), at.astype(np.float64)[:, None]
        taps = np.floor(centres).astype(int) + np.arange(1 - reach, 1 + reach)
        weights = weight(np.abs(taps - centres) / stretch, radius, get("cubic_coeff_a", -0.75))
        if get("exclude_outside"):
            weights *= (taps >= 0) & (taps < self.source)
        totals = weights.sum(1, keepdims=True)
        return taps, weights / np.where(totals, totals, 1)


def weight(d: Array, radius: int, a: float = -0.75) -> Array:
    """The tent, or Keys' cubic, at a distance of d samples."""
    if radius == 1:
        return np.asarray(np.maximum(1 - d, 0))
    near, far = ((a + 2) * d - a - 3) * d * d + 1, a * (((d - 5) * d + 8) * d - 4)
    return np.where(d < 1, near, np.where((d > 1) & (d < 2), far, 0))


def lines(node: Node, x: Array, *operands: Array | None) -> list[Line]:
    """The axes that the node changes."""
    get, old = node.attributes.get, node.op == "Upsample" or node.opset < 11
    given = (None, *(operands or [np.array(get("scales"), np.float32)])) if old else operands
    lists: list[list[Any]] = [[] if value is None else value.ravel().tolist() for value in (*given, None, None, None)]
    roi, scales, sizes = lists[:3]
    if bool(scales) == bool(sizes):
        raise ValueError("it needs either `scales` or `sizes`")
    if not all(0 < scale < math.inf for scale in scales) or min(sizes, default=0) < 0:
        raise ValueError("its `scales` must be above 0, and its `sizes` not negative")
    transform = "asymmetric" if old else get("coordinate_transformation_mode", "half_pixel")
    axes = [range(x.ndim)[axis] for axis in get("axes", range(x.ndim))]
    dims = [x.shape[axis] for axis in axes]
    if scales:
        factors = list(map(Fraction, scales))
        targets = [_scaled(dim * factor) for dim, factor in zip(dims, factors, strict=True)]
    else:
        factors = [Fraction(size, dim) if dim or size else Fraction(1) for dim, size in zip(dims, sizes, strict=True)]
        common = {"stretch": None, "not_larger": min, "not_smaller": max}[get("keep_aspect_ratio_policy", "stretch")]
        factors = [common(factors)] * len(dims) if common else factors
        targets = [int(dim * factor + Fraction(1, 2)) for dim, factor in zip(dims, factors, strict=True)]
    regions = (
        zip(roi[: len(axes)], roi[len(axes) :], strict=True) if roi and transform == CROP else [(0, 1)] * len(axes)
    )
    found = []
    for axis, target, factor, region in zip(axes, targets, factors, regions, strict=True):
        # The old operators do not say how nearest rounds. onnxruntime goes up on axes that shrink, and else down.
        rounding = ("ceil" if factor < 1 else "floor") if old else get("nearest_mode", "round_prefer_floor")
        if factor != 1 or region != (0, 1):
            found.append(Line(axis, x.shape[axis], target, factor, bool(sizes), region, transform, rounding))
    return found


def _scaled(length: Fraction) -> int:
    """10 × 0.7 is 7 in float32, as in onnxruntime and the framework that exported it, though 0.7 is stored short."""
    return int(np.float32(float(length))) if length < 1 << 24 else int(length)
