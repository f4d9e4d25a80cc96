"""Pad and CenterCropPad. A negative pad crops first, and the border is then made from what is left."""

import math
from collections.abc import Sequence

import numpy as np

from onnxscope import text
from onnxscope.backends.gpu.device import Device, bits
from onnxscope.backends.gpu.errors import Invalid
from onnxscope.backends.gpu.ops.common.layout import axes_of, choice, integers, runs, strides_of
from onnxscope.backends.gpu.ops.movement.remap import remap
from onnxscope.backends.gpu.registry import op
from onnxscope.backends.gpu.tensor import GpuTensor
from onnxscope.tensors import Array

_MODES = {"constant": 0, "reflect": 1, "edge": 2, "wrap": 3}


@op("Pad", since=2)
def pad_2(gpu: Device, x: GpuTensor, *, pads: Sequence[int], mode: str = "constant", value: float = 0.0) -> GpuTensor:
    with np.errstate(over="ignore"):
        fill = np.array(value).astype(x.dtype)
    return pad(gpu, x, pads, gpu.tensor(fill), mode=mode)


@op("Pad", since=11, host=["pads", "axes"])
def pad(
    gpu: Device,
    x: GpuTensor,
    pads: Array | Sequence[int],
    fill: GpuTensor | None = None,
    axes: Array | Sequence[int] | None = None,
    *,
    mode: str = "constant",
) -> GpuTensor:
    code, amounts = choice(_MODES, "mode", mode), integers(pads)
    padded = axes_of(range(x.rank) if axes is None else integers(axes), x.rank)
    if len(amounts) != 2 * len(padded):
        raise Invalid(f"`pads` has {text.count(len(amounts), 'value')}, not two for each of {len(padded)} axes")
    if fill is None or not fill.size or mode != "constant":
        fill = gpu.tensor(np.zeros((), x.dtype))
    if fill.size != 1 or fill.dtype != x.dtype:
        raise Invalid(f"`constant_value` must be one {x.dtype}, not {fill.dtype} of shape {text.shape(fill.shape)}")
    widths = [(0, 0)] * x.rank
    for position, axis in enumerate(padded):
        widths[axis] = amounts[position], amounts[len(padded) + position]
    touched = [any(pair) for pair in widths]
    if not any(touched):
        return x
    y = gpu.empty((dim + sum(pair) for dim, pair in zip(x.shape, widths, strict=True)), x.dtype)
    kept = [_kept(axis, x.shape[axis], *widths[axis], mode) for axis in range(x.rank)]
    strides, groups = strides_of(x.shape), runs(touched)
    cropped = sum(max(-before, 0) * stride for (before, _), stride in zip(widths, strides, strict=True))
    return remap(
        gpu,
        "ops/movement/pad.glsl",
        x,
        y,
        groups,
        {"fill": bits(fill)},
        mode=code,
        before=[max(widths[group.start][0], 0) if all(kept) else 0 for group in groups],
        kept=[math.prod(kept[group]) for group in groups],
        origin=cropped if all(kept) else 0,
    )


def _kept(axis: int, dim: int, before: int, after: int, mode: str) -> int:
    """How much of an axis is left after cropping, which must be enough to make its border from."""
    kept, border = max(dim + min(before, 0) + min(after, 0), 0), max(before, after)
    if border > 0 and kept < {"constant": 0, "reflect": border + 1}.get(mode, 1):
        raise Invalid(f"axis {axis} has {text.count(kept, 'element')} to pad from, too few to {mode}-pad by {border}")
    return kept


@op("CenterCropPad", since=18, host=["shape"])
def center_crop_pad(gpu: Device, x: GpuTensor, shape: Array, *, axes: Sequence[int] | None = None) -> GpuTensor:
    chosen = axes_of(range(x.rank) if axes is None else axes, x.rank)
    if shape.size != len(chosen):
        raise Invalid(f"`shape` has {text.count(shape.size, 'value')}, not one for each of {len(chosen)} axes")
    growth = [size - x.shape[axis] for axis, size in zip(chosen, integers(shape), strict=True)]
    before = [math.trunc(total / 2) for total in growth]
    return pad(gpu, x, [*before, *np.subtract(growth, before)], None, chosen)
