"""The pools. A window is a box, so each is taken along one axis after another."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from onnxscope.backends.cpu.corrections.table import corrects
from onnxscope.model import Node
from onnxscope.tensors import Array


@dataclass(frozen=True)
class _Windows:
    axis: int
    size: int
    taps: Array
    """A row of indices for each window. Those in the padding are out of range."""
    end_pad: int

    @property
    def inside(self) -> Array:
        return (self.taps >= 0) & (self.taps < self.size)

    def read(self, x: Array, padding: float) -> Array:
        """The pooled axis goes last, followed by the taps."""
        line = np.moveaxis(x, self.axis, -1)
        padded = np.concatenate([line, np.full((*line.shape[:-1], 1), padding, x.dtype)], -1)
        return padded[..., np.where(self.inside, self.taps, -1)]

    def restore(self, y: Array) -> Array:
        return np.moveaxis(y, -1, self.axis)


def _windows(node: Node, x: Array) -> Iterator[_Windows]:
    """The last axis first."""
    get, rank = node.attributes.get, x.ndim - 2
    kernel, pads = node.attributes["kernel_shape"], get("pads") or [0] * 2 * rank
    strides, dilations = get("strides") or [1] * rank, get("dilations") or [1] * rank
    mode = get("auto_pad") or "NOTSET"
    if min(*kernel, *strides, *dilations) < 1 or min(pads) < 0 or len(pads) != 2 * rank:
        raise ValueError("its kernel, strides and dilations must be positive, with two pads for each axis")
    axes = zip(range(rank), x.shape[2:], kernel, strides, dilations, strict=True)
    for i, size, width, stride, dilation in reversed(list(axes)):
        span = (width - 1) * dilation + 1
        total = max((-(-size // stride) - 1) * stride + span - size, 0)
        before, after = {
            "NOTSET": (pads[i], pads[rank + i]),
            "VALID": (0, 0),
            "SAME_UPPER": (total // 2, total - total // 2),
            "SAME_LOWER": (total - total // 2, total // 2),
        }[mode]
        # Shape inference divides towards zero, so a window a little larger than the input still pools it.
        count = (math.ceil if get("ceil_mode") else int)((size + before + after - span) / stride) + 1
        if get("ceil_mode") and (count - 1) * stride >= size + before:
            count -= 1
        if count < 0:
            raise ValueError(f"its window of {span} is larger than axis {i + 2}")
        yield _Windows(i + 2, size, np.arange(count)[:, None] * stride + np.arange(width) * dilation - before, after)


@corrects("AveragePool")
def average_pool(node: Node, x: Array) -> Array:
    """What `ceil_mode` adds past the pads is never counted."""
    y = x.astype(np.float64)
    for windows in _windows(node, x):
        padded = windows.taps < windows.size + windows.end_pad
        counted = padded if node.attributes.get("count_include_pad") else windows.inside
        y = windows.restore(windows.read(y, 0).sum(-1) / counted.sum(-1))
    return y.astype(x.dtype)


@corrects("GlobalAveragePool")
def global_average_pool(node: Node, x: Array) -> Array:
    totals = x.sum(tuple(range(2, x.ndim)), np.float64, keepdims=True)
    return np.asarray(totals / math.prod(x.shape[2:]), x.dtype)


@corrects("GlobalMaxPool")
def global_max_pool(node: Node, x: Array) -> Array:
    return np.asarray(x.max(tuple(range(2, x.ndim)), keepdims=True, initial=-np.inf))


@corrects("LpPool")
def lp_pool(node: Node, x: Array) -> Array:
    p = node.attributes.get("p", 2)
    y = np.abs(x.astype(np.float64)) ** p
    for windows in _windows(node, x):
        y = windows.restore(windows.read(y, 0).sum(-1))
    return np.asarray(y ** (1 / p), x.dtype)


@corrects("MaxPool")
def max_pool(node: Node, x: Array) -> tuple[Array, Array]:
    """A NaN is the maximum. The index is that of the first in row-major order, or −1 in a window of only padding."""
    y, where = x.astype(np.float64), np.arange(x.size).reshape(x.shape)
    if node.attributes.get("storage_order"):
        where = where.reshape(x.shape[:2] + x.shape[:1:-1]).transpose(0, 1, *range(x.ndim - 1, 1, -1))
    lowest = np.iinfo(x.dtype).min if x.dtype.kind in "iu" else -np.inf
    for windows in _windows(node, x):
        values = windows.read(y, lowest)
        top = values.max(-1, keepdims=True)
        y = windows.restore(top[..., 0])
        if any(node.outputs[1:]):
            places = windows.read(where, -1)
            first = (((values == top) | np.isnan(values)) & (places >= 0)).argmax(-1, keepdims=True)
            where = windows.restore(np.take_along_axis(places, first, -1)[..., 0])
    return y.astype(x.dtype), where


@corrects("MaxRoiPool")
def max_roi_pool(node: Node, x: Array, rois: Array) -> Array:
    """Corners are rounded to pixels, halves away from zero. A bin that misses the image gives 0."""
    bins = node.attributes["pooled_shape"]
    scaled = rois[:, 1:].astype(np.result_type(rois, np.float32)) * node.attributes.get("spatial_scale", 1.0)
    corners = np.trunc(scaled + np.copysign(0.5, scaled)).astype(int).tolist()
    y = np.zeros((len(rois), x.shape[1], *bins), x.dtype)
    for pooled, image, (left, top, right, bottom) in zip(y, rois[:, 0].astype(int), corners, strict=True):
        if not 0 <= image < len(x):
            raise ValueError(f"a region is in image {image}, of {len(x)}")
        for row, column in np.ndindex(*bins):
            pixels = x[image, :, _bin(top, bottom, row, bins[0]), _bin(left, right, column, bins[1])]
            pooled[:, row, column] = pixels.max((1, 2)) if pixels.size else 0
    return y


def _bin(first: int, last: int, index: int, count: int) -> slice:
    extent = max(last - first + 1, 1)
    return slice(max(first + index * extent // count, 0), max(first - (-(index + 1) * extent // count), 0))
