"""Copies along strides, which is all that Transpose, Slice, Expand, Concat and their kin do."""

import math
from collections.abc import Sequence

from onnxscope.backends.gpu.device import Device, View
from onnxscope.backends.gpu.ops.layout import broadcast_strides, coalesce, strides_of
from onnxscope.backends.gpu.tensor import GpuTensor
from onnxscope.tensors import Array


def widest(x: GpuTensor, *counts: int) -> tuple[int, str]:
    """How many neighbours one invocation can move, and as what type: 16 bytes if that divides every count."""
    width = 16 // x.storage.dtype.itemsize
    return (1, x.storage.bits) if math.gcd(*counts) % width else (width, "uvec4")


def copy(
    gpu: Device,
    shape: Sequence[int],
    source: GpuTensor,
    source_strides: Sequence[int],
    source_offset: int,
    target: GpuTensor,
    target_strides: Sequence[int],
    target_offset: int,
) -> None:
    """Copies a box of `shape` between two tensors of one type, bit for bit. Strides and offsets are in elements."""
    dims, (reads, writes) = coalesce(shape, [source_strides, target_strides])
    offsets = [source_offset, target_offset]
    width, element = 1, source.storage.bits
    if reads[-1] == writes[-1] == 1:
        width, element = widest(source, dims[-1], *offsets, *reads[:-1], *writes[:-1])
    dims[-1] //= width
    strides = [(read // width, write // width) for read, write in zip(reads[:-1], writes[:-1], strict=True)]
    gpu.launch(
        "ops/strided.glsl",
        reads={"x": View(source, element)},
        writes={"y": View(target, element)},
        threads=math.prod(dims),
        defines={"RANK": len(dims)},
        uniforms={
            "dims": dims,
            "strides": [*strides, (reads[-1], writes[-1])],
            "offsets": [offset // width for offset in offsets],
        },
    )


def gather(gpu: Device, x: GpuTensor, shape: Sequence[int], strides: Sequence[int], offset: int = 0) -> GpuTensor:
    """The tensor whose element at `index` is x's at `offset + index · strides`."""
    y = gpu.empty(shape, x.dtype)
    if y.size == x.size and not offset and coalesce(shape, [strides])[1] == [[1]]:
        return x.reshape(*shape)
    copy(gpu, shape, x, strides, offset, y, strides_of(shape), 0)
    return y


def select(gpu: Device, x: GpuTensor, spans: Sequence[range]) -> GpuTensor:
    """The elements whose index on each axis is in that axis's span."""
    shape = [len(span) for span in spans]
    if 0 in shape:
        return gpu.empty(shape, x.dtype)
    pairs = list(zip(spans, strides_of(x.shape), strict=True))
    offset = sum(span.start * stride for span, stride in pairs)
    return gather(gpu, x, shape, [span.step * stride for span, stride in pairs], offset)


def permute(gpu: Device, x: GpuTensor, axes: Sequence[int]) -> GpuTensor:
    strides = strides_of(x.shape)
    return gather(gpu, x, [x.shape[axis] for axis in axes], [strides[axis] for axis in axes])


def expand(gpu: Device, x: GpuTensor, shape: Sequence[int]) -> GpuTensor:
    """`shape` must be one that x broadcasts to."""
    return gather(gpu, x, shape, broadcast_strides(x.shape, len(shape)))


def full(gpu: Device, shape: Sequence[int], value: Array) -> GpuTensor:
    """A fresh tensor, which the caller may go on writing, with `value` and its type in every element."""
    y = gpu.empty(shape, value.dtype)
    copy(gpu, [y.size], gpu.tensor(value), [0], 0, y, [1], 0)
    return y
