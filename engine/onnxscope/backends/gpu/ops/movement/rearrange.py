"""Operators that are one strided copy for each input or output."""

from collections.abc import Sequence
from itertools import accumulate

from onnxscope import text
from onnxscope.backends.gpu.device import Device
from onnxscope.backends.gpu.errors import Invalid
from onnxscope.backends.gpu.ops.common.layout import axes_of, axis_of, broadcast, integers, strides_of, with_dim
from onnxscope.backends.gpu.ops.movement import strided
from onnxscope.backends.gpu.registry import op
from onnxscope.backends.gpu.tensor import GpuTensor
from onnxscope.tensors import Array


@op("Transpose")
def transpose(gpu: Device, x: GpuTensor, *, perm: Sequence[int] | None = None) -> GpuTensor:
    order = range(x.rank)[::-1] if perm is None else perm
    if sorted(order) != list(range(x.rank)):
        raise Invalid(f"`perm` is {list(order)}, which is no order of {x.rank} axes")
    return strided.permute(gpu, x, order)


@op("Slice")
def slice_1(
    gpu: Device, x: GpuTensor, *, starts: Sequence[int], ends: Sequence[int], axes: Sequence[int] | None = None
) -> GpuTensor:
    return slice_(gpu, x, starts, ends, axes)


@op("Slice", since=10, host=["starts", "ends", "axes", "steps"])
def slice_(
    gpu: Device,
    x: GpuTensor,
    starts: Array | Sequence[int],
    ends: Array | Sequence[int],
    axes: Array | Sequence[int] | None = None,
    steps: Array | None = None,
) -> GpuTensor:
    starts, ends = integers(starts), integers(ends)
    axes = axes_of(range(len(starts)) if axes is None else integers(axes), x.rank)
    paces = [1] * len(starts) if steps is None else integers(steps)
    if not len(starts) == len(ends) == len(axes) == len(paces):
        raise Invalid("`starts`, `ends`, `axes` and `steps` differ in length")
    if 0 in paces:
        raise Invalid("a step is 0")
    spans = [range(dim) for dim in x.shape]
    for axis, start, end, step in zip(axes, starts, ends, paces, strict=True):
        spans[axis] = _span(x.shape[axis], start, end, step)
    return strided.select(gpu, x, spans)


def _span(dim: int, start: int, end: int, step: int) -> range:
    """Not Python's slice: going backwards, a start before the first element is that element."""
    start, end = (index + dim if index < 0 else index for index in (start, end))
    if step > 0:
        return range(max(start, 0), min(end, dim), step)
    return range(min(max(start, 0), dim - 1), max(end, -1), step)


@op("Concat", since=4)
def concat(gpu: Device, *parts: GpuTensor, axis: int) -> GpuTensor:
    first = parts[0]
    axis = axis_of(axis, first.rank)
    for part in parts:
        if part.dtype != first.dtype:
            raise Invalid(f"it cannot join {first.dtype} and {part.dtype}")
        if part.rank != first.rank or with_dim(part.shape, axis) != with_dim(first.shape, axis):
            raise Invalid(f"it cannot join {text.shape(first.shape)} and {text.shape(part.shape)} along axis {axis}")
    if len(parts) == 1:
        return first
    *starts, length = accumulate((part.shape[axis] for part in parts), initial=0)
    y = gpu.empty(with_dim(first.shape, axis, length), first.dtype)
    strides = strides_of(y.shape)
    for part, start in zip(parts, starts, strict=True):
        strided.copy(gpu, part.shape, part, strides_of(part.shape), 0, y, strides, start * strides[axis])
    return y


@op("Split", since=2)
def split_2(
    gpu: Device, x: GpuTensor, *, outputs: Sequence[bool], axis: int = 0, split: Sequence[int] = ()
) -> list[GpuTensor]:
    axis = axis_of(axis, x.rank)
    sizes = list(split) or [x.shape[axis] // len(outputs)] * len(outputs)
    if len(sizes) != len(outputs):
        raise Invalid(f"an axis of {x.shape[axis]} does not split into {len(outputs)} outputs of sizes {sizes}")
    return cut(gpu, x, axis, sizes)


def cut(gpu: Device, x: GpuTensor, axis: int, sizes: Sequence[int]) -> list[GpuTensor]:
    if sum(sizes) != x.shape[axis] or min(sizes) < 0:
        raise Invalid(f"an axis of {x.shape[axis]} does not split into {len(sizes)} outputs of sizes {list(sizes)}")
    strides = strides_of(x.shape)
    return [
        strided.gather(gpu, x, with_dim(x.shape, axis, size), strides, (end - size) * strides[axis])
        for size, end in zip(sizes, accumulate(sizes), strict=True)
    ]


@op("Split", since=13, host=["split"])
def split(
    gpu: Device,
    x: GpuTensor,
    split: Array | None = None,
    *,
    outputs: Sequence[bool],
    axis: int = 0,
    num_outputs: int | None = None,
) -> list[GpuTensor]:
    sizes = [] if split is None else integers(split)
    if num_outputs is not None:
        if sizes:
            raise Invalid("it has both `split` and `num_outputs`")
        if num_outputs != len(outputs):
            raise Invalid(f"`num_outputs` is {num_outputs}, but it has {text.count(len(outputs), 'output')}")
        dim = x.shape[axis_of(axis, x.rank)]
        sizes = [-(-dim // num_outputs)] * (num_outputs - 1)
        sizes.append(dim - sum(sizes))
    return split_2(gpu, x, outputs=outputs, axis=axis, split=sizes)


@op("Expand", since=8, host=["shape"])
def expand(gpu: Device, x: GpuTensor, shape: Array) -> GpuTensor:
    return strided.expand(gpu, x, broadcast(x.shape, tuple(integers(shape))))


@op("Tile", since=6, host=["repeats"])
def tile(gpu: Device, x: GpuTensor, repeats: Array) -> GpuTensor:
    counts = integers(repeats)
    if len(counts) != x.rank or min(counts, default=0) < 0:
        raise Invalid(f"`repeats` is {counts}, not a count for each of {x.rank} axes")
    pairs = list(zip(counts, x.shape, strict=True))
    strides = [stride for own in strides_of(x.shape) for stride in (0, own)]
    tiled = strided.gather(gpu, x, [dim for pair in pairs for dim in pair], strides)
    return tiled.reshape(*(count * dim for count, dim in pairs))
