"""Copies along strides, which is all that Transpose, Slice, Expand, Concat and their kin do."""

import math
from collections.abc import Sequence

from onnxscope.backends.gpu.device import Device, bits
from onnxscope.backends.gpu.ops.layout import broadcast_strides, coalesce, strides_of
from onnxscope.backends.gpu.tensor import GpuTensor
from onnxscope.tensors import Array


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
    gpu.launch(
        "ops/strided.glsl",
        reads={"x": bits(source)},
        writes={"y": bits(target)},
        threads=math.prod(dims),
        defines={"RANK": len(dims)},
        uniforms={
            "dims": dims,
            "strides": [*zip(reads, writes, strict=True)],
            "offsets": (source_offset, target_offset),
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
