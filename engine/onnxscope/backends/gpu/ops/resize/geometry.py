"""From a node's scales or sizes to its output shape, and to where each output sample lies in the input."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np

from onnxscope import text
from onnxscope.backends.gpu.errors import Invalid
from onnxscope.backends.gpu.ops.common.layout import axes_of, choice, integers
from onnxscope.tensors import Array, Shape

CROP = "tf_crop_and_resize"

Real = type[np.floating[Any]]


@dataclass(frozen=True)
class Axis:
    source: int
    target: int
    scale: Fraction
    """Not always `target / source`: the target is a whole number."""
    roi: tuple[float, float] = (0.0, 1.0)

    @property
    def untouched(self) -> bool:
        return self.scale == 1 and self.roi == (0.0, 1.0)

    def unscale(self, x: Array) -> Array:
        """In float32 as runtimes do it. In float64 with a single rounding, so that a tie stays a tie."""
        if x.dtype == np.float32:
            return x / np.float32(float(self.scale))
        return x * float(self.scale.denominator) / float(self.scale.numerator)


def _crop(x: Array, axis: Axis) -> Array:
    """The last sample is put on the region's end, since rounding could carry it past the input's edge."""
    (start, end), last = np.array(axis.roi, x.dtype), axis.source - 1
    if axis.target == 1:
        return np.full(1, (start + end) / 2 * last)
    return np.append(start * last + x[:-1] * (end - start) * last / (axis.target - 1), end * last)


def _half_pixel(x: Array, axis: Axis) -> Array:
    return axis.unscale(x + 0.5) - 0.5


def _symmetric(x: Array, axis: Axis) -> Array:
    """In float64 it is measured from the centre, which keeps ties. In float32 it rounds where onnxruntime does."""
    if x.dtype == np.float64:
        return axis.unscale(x - (axis.target - 1) / 2) + (axis.source - 1) / 2
    scale = np.float32(float(axis.scale))
    offset = axis.source / 2 * (1 - axis.target / (scale * axis.source))
    return offset + (x.astype(np.float64) + 0.5) / scale - 0.5


Transform = Callable[[Array, Axis], Array]

TRANSFORMS: Mapping[str, Transform] = {
    "half_pixel": _half_pixel,
    "half_pixel_symmetric": _symmetric,
    "pytorch_half_pixel": lambda x, axis: _half_pixel(x, axis) if axis.target > 1 else x,
    "align_corners": lambda x, axis: x * (axis.source - 1) / max(axis.target - 1, 1),
    "asymmetric": lambda x, axis: axis.unscale(x),
    "tf_half_pixel_for_nn": lambda x, axis: axis.unscale(x + 0.5),
    CROP: _crop,
}

_POLICIES: Mapping[str, Callable[[list[Fraction]], Fraction] | None] = {
    "stretch": None,
    "not_larger": min,
    "not_smaller": max,
}

_FLOAT32_WHOLE = 1 << 24
_FLOAT32_LENGTH = 1 << 22
"""Past this, float32 cannot tell quarters of a pixel apart."""


def positions(axis: Axis, transform: Transform, real: Real) -> Array:
    """Each output sample's coordinate in the input."""
    if max(axis.source, axis.target) > _FLOAT32_LENGTH:
        real = np.float64
    return transform(np.arange(axis.target, dtype=real), axis).astype(real)


def plan(
    shape: Shape, roi: Array | None, scales: Array | None, sizes: Array | None, axes: Sequence[int] | None, policy: str
) -> list[Axis]:
    """One entry for every axis of the input."""
    chosen = axes_of(range(len(shape)) if axes is None else axes, len(shape))
    for name, values, each in (("roi", roi, 2), ("scales", scales, 1), ("sizes", sizes, 1)):
        if values is not None and values.size != each * len(chosen):
            raise Invalid(f"`{name}` has {text.count(values.size, 'value')}, not {each} for each of {len(chosen)} axes")
    common = choice(_POLICIES, "keep_aspect_ratio_policy", policy)
    dims = [shape[axis] for axis in chosen]
    if scales is not None and sizes is not None:
        raise Invalid("it has both `scales` and `sizes`")
    if sizes is not None:
        resized = _by_sizes(dims, integers(sizes), common)
    elif scales is None:
        raise Invalid("it has neither `scales` nor `sizes`")
    elif common:
        raise Invalid(f"`keep_aspect_ratio_policy` is {policy!r}, which needs `sizes` and not `scales`")
    else:
        resized = _by_scales(dims, scales.ravel().tolist())
    if roi is not None:
        starts, ends = bounds = roi.astype(np.float64).reshape(2, -1).tolist()
        if not np.isfinite(bounds).all():
            raise Invalid("`roi` is not finite")
        resized = [replace(axis, roi=(start, end)) for axis, start, end in zip(resized, starts, ends, strict=True)]
    found = dict(zip(chosen, resized, strict=True))
    return [found.get(axis, Axis(dim, dim, Fraction(1))) for axis, dim in enumerate(shape)]


def _by_scales(dims: list[int], scales: list[float]) -> list[Axis]:
    """The product is rounded down, whatever the region. It is taken in float32, in which 10 × 0.7 is 7 and not 6."""
    if not all(0 < scale < math.inf for scale in scales):
        raise Invalid(f"`scales` must be finite and above 0, not {', '.join(map(text.number, scales))}")
    axes = []
    for dim, scale in zip(dims, scales, strict=True):
        size = dim * scale
        axes.append(Axis(dim, math.floor(np.float32(size) if size < _FLOAT32_WHOLE else size), Fraction(scale)))
    return axes


def _by_sizes(dims: list[int], sizes: list[int], common: Callable[[list[Fraction]], Fraction] | None) -> list[Axis]:
    pairs = list(zip(dims, sizes, strict=True))
    if any(size < 0 or (size and not dim) for dim, size in pairs):
        raise Invalid(f"axes of sizes {dims} cannot be resized to {sizes}")
    axes = [Axis(dim, size, Fraction(size, dim) if dim else Fraction(1)) for dim, size in pairs]
    if common is None:
        return axes
    scale = common([axis.scale for axis in axes])
    return [Axis(dim, math.floor(dim * scale + Fraction(1, 2)), scale) for dim in dims]
