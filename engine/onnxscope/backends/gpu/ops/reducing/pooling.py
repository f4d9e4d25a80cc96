"""The pools. Each is separable, so it slides a window along one axis after another, in any number of dimensions."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from onnxscope import text
from onnxscope.backends.gpu.device import Device
from onnxscope.backends.gpu.errors import Invalid
from onnxscope.backends.gpu.ops.common.layout import choice, integers, strides_of
from onnxscope.backends.gpu.ops.common.take import take
from onnxscope.backends.gpu.ops.elementwise.pointwise import pointwise
from onnxscope.backends.gpu.ops.movement import strided
from onnxscope.backends.gpu.ops.reducing.fold import MAX, MIN, SUM, Window, reduce, slide
from onnxscope.backends.gpu.ops.reducing.reduction import mean
from onnxscope.backends.gpu.registry import op
from onnxscope.backends.gpu.tensor import GpuTensor
from onnxscope.tensors import Array


@dataclass(frozen=True)
class _Axis:
    index: int
    window: Window
    end_pad: int


@op("MaxPool")
def max_pool(
    gpu: Device,
    x: GpuTensor,
    *,
    kernel_shape: Sequence[int],
    strides: Sequence[int] = (),
    dilations: Sequence[int] = (),
    pads: Sequence[int] = (),
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    storage_order: int = 0,
    outputs: tuple[bool, ...],
) -> tuple[GpuTensor, GpuTensor | None]:
    """Of equal values, the index is that of the first in row-major order; a window with no element has −1."""
    y, found = x, None
    for axis in _axes(x, kernel_shape, strides, dilations, pads, auto_pad, ceil_mode):
        top = slide(gpu, y, axis.index, axis.window, MAX)
        if any(outputs[1:]):
            term = f"SAME(a, b) ? {'beside[at]' if found else 'uint(at)'} : ~0u"
            found = slide(gpu, y, axis.index, axis.window, MIN, term=term, given=[top], beside=found, dtype=np.uint32)
        y = top
    if found and storage_order:
        found = _column_major(gpu, found, x.shape[2:])
    return y, found and pointwise(gpu, "int(a)", found, dtype=np.int64)


@op("AveragePool")
def average_pool(
    gpu: Device,
    x: GpuTensor,
    *,
    kernel_shape: Sequence[int],
    strides: Sequence[int] = (),
    dilations: Sequence[int] = (),
    pads: Sequence[int] = (),
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
) -> GpuTensor:
    axes = _axes(x, kernel_shape, strides, dilations, pads, auto_pad, ceil_mode)
    counts = [_counts(axis, x.shape[axis.index], bool(count_include_pad)) for axis in axes]
    divisors = functools.reduce(np.multiply.outer, counts).T.astype(x.storage.dtype, order="C")
    return pointwise(gpu, "a / b", _sum(gpu, x, axes), gpu.tensor(divisors))


@op("LpPool", since=2)
def lp_pool(
    gpu: Device,
    x: GpuTensor,
    *,
    kernel_shape: Sequence[int],
    strides: Sequence[int] = (),
    dilations: Sequence[int] = (),
    pads: Sequence[int] = (),
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    p: int = 2,
) -> GpuTensor:
    axes = _axes(x, kernel_shape, strides, dilations, pads, auto_pad, ceil_mode)
    power, root = _norm(p)
    return pointwise(gpu, root, _sum(gpu, pointwise(gpu, power, x, params=[p]), axes), params=[p])


@op("GlobalAveragePool")
def global_average_pool(gpu: Device, x: GpuTensor) -> GpuTensor:
    return mean(gpu, x, range(2, x.rank))


@op("GlobalMaxPool")
def global_max_pool(gpu: Device, x: GpuTensor) -> GpuTensor:
    return reduce(gpu, x, range(2, x.rank), MAX)


@op("GlobalLpPool", since=2)
def global_lp_pool(gpu: Device, x: GpuTensor, *, p: int = 2) -> GpuTensor:
    power, root = _norm(p)
    return reduce(gpu, x, range(2, x.rank), SUM, term=power, finish=root, params=[p])


@op("MaxUnpool", since=9, host=["output_shape"])
def max_unpool(
    gpu: Device,
    x: GpuTensor,
    indices: GpuTensor,
    output_shape: Array | None = None,
    *,
    kernel_shape: Sequence[int],
    strides: Sequence[int] = (),
    pads: Sequence[int] = (),
) -> GpuTensor:
    if indices.shape != x.shape:
        raise Invalid(f"its indices are {text.shape(indices.shape)} and its values {text.shape(x.shape)}")
    shape = list(x.shape[:2])
    for size, (taps, stride, _, begin, end) in zip(
        x.shape[2:], _settings(x, kernel_shape, strides, (), pads), strict=True
    ):
        shape.append((size - 1) * stride + taps - begin - end)
    sources = strided.full(gpu, shape if output_shape is None else integers(output_shape), np.array(-1, np.int32))
    fault = gpu.fault_flag(f"an index is out of range for a result of {text.shape(sources.shape)}")
    gpu.launch(
        "ops/reducing/unpool.glsl",
        reads={"indices": indices},
        writes={"sources": sources, "fault": fault},
        threads=x.size,
        uniforms={"size": sources.size},
    )
    return take(gpu, x, sources)


def _settings(
    x: GpuTensor, kernel: Sequence[int], strides: Sequence[int], dilations: Sequence[int], pads: Sequence[int]
) -> list[tuple[int, int, int, int, int]]:
    """For each spatial axis: taps, stride, dilation, and the pads at its two ends."""
    rank = len(kernel)
    strides, dilations, pads = strides or [1] * rank, dilations or [1] * rank, pads or [0] * 2 * rank
    if not rank or (x.rank - 2, len(strides), len(dilations), len(pads)) != (rank, rank, rank, 2 * rank):
        raise Invalid(f"its kernel, strides, dilations and pads do not all fit an input of {text.shape(x.shape)}")
    if min(*kernel, *strides, *dilations) < 1 or min(pads) < 0:
        raise Invalid("its kernel, strides and dilations must be positive, and its pads not negative")
    return list(zip(kernel, strides, dilations, pads[:rank], pads[rank:], strict=True))


def _axes(
    x: GpuTensor,
    kernel: Sequence[int],
    strides: Sequence[int],
    dilations: Sequence[int],
    pads: Sequence[int],
    auto_pad: str,
    ceil_mode: int,
) -> list[_Axis]:
    """The last axis first."""
    axes = []
    for index, (taps, stride, dilation, begin, end) in enumerate(_settings(x, kernel, strides, dilations, pads), 2):
        size, span = x.shape[index], (taps - 1) * dilation + 1
        needed = max(0, (-(-size // stride) - 1) * stride + span - size)
        halves = needed // 2, needed - needed // 2
        paddings = {"NOTSET": (begin, end), "VALID": (0, 0), "SAME_UPPER": halves, "SAME_LOWER": halves[::-1]}
        begin, end = choice(paddings, "auto_pad", auto_pad or "NOTSET")
        # Not floor: in ONNX's shape inference and onnxruntime, a window a little larger than the input still pools it.
        positions = (math.ceil if ceil_mode else math.trunc)((size + begin + end - span) / stride) + 1
        if ceil_mode and (positions - 1) * stride >= size + begin:
            positions -= 1
        if positions < 0:
            raise Invalid(f"its window of {span} is larger than axis {index}, of {size + begin + end} with its pads")
        axes.append(_Axis(index, Window(taps, positions, stride, dilation, begin), end))
    return axes[::-1]


def _counts(axis: _Axis, size: int, include_pad: bool) -> Array:
    """The taps that count at each position, or at all if they agree. What `ceil_mode` adds past the pads never does."""
    window = axis.window
    low, high = (-window.pad, size + axis.end_pad) if include_pad else (0, size)
    starts = np.arange(window.positions) * window.stride - window.pad
    before, until = (np.clip(-((starts - edge) // window.dilation), 0, window.taps) for edge in (low, high))
    counts: Array = until - before
    return counts[:1] if (counts == counts[:1]).all() else counts


def _sum(gpu: Device, x: GpuTensor, axes: Sequence[_Axis]) -> GpuTensor:
    for axis in axes:
        x = slide(gpu, x, axis.index, axis.window, SUM)
    return x


def _norm(p: int) -> tuple[str, str]:
    """GLSL for the power and the root of a, with `p` in p[0]."""
    if p < 1:
        raise Invalid(f"p is {p}")
    general = "ieee_pow(abs(a), y_t(p[0]))", "ieee_pow(a, y_t(1) / p[0])"
    return {1: ("abs(a)", "a"), 2: ("a * a", "sqrt(a)")}.get(p, general)


def _column_major(gpu: Device, flat: GpuTensor, spatial: Sequence[int]) -> GpuTensor:
    """Flat offsets with the order of the spatial axes reversed."""

    def number(value: int) -> GpuTensor:
        return gpu.tensor(np.array(value, np.uint32))

    y = pointwise(gpu, "a == ~0u ? a : a / b * b", flat, number(math.prod(spatial)))
    for steps in zip(strides_of(spatial), spatial, strides_of(spatial[::-1])[::-1], strict=True):
        y = pointwise(gpu, "a == ~0u ? a : a + b / c % d * e", y, flat, *map(number, steps))
    return y
