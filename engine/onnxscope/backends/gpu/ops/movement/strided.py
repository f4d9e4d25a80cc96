"""Copies along strides, which is all that Transpose, Slice, Expand, Concat and their kin do."""

import math
from collections.abc import Sequence

from onnxscope.backends.gpu.device import Device, View
from onnxscope.backends.gpu.ops.common.layout import broadcast_strides, coalesce, strides_of
from onnxscope.backends.gpu.tensor import GpuTensor
from onnxscope.tensors import Array

_Axis = tuple[int, int, int]
"""A length, and the strides of source and target."""

_ABREAST = 16
"""How many neighbouring invocations of a transposition store side by side. Of 4 to 64, the quickest on an H200."""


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
    axes, lines = list(zip(dims, reads, writes, strict=True)), None
    if reads[-1] == writes[-1] == 1:
        width, element = widest(source, dims[-1], *offsets, *reads[:-1], *writes[:-1])
        axes = [*((dim, read // width, write // width) for dim, read, write in axes[:-1]), (dims[-1] // width, 1, 1)]
    elif element == "uint" and math.gcd(*offsets) % 4 == 0 and (turned := _in_blocks(axes)):
        (axes, lines), width, element = turned, 4, "uvec4"
    gpu.launch(
        "ops/movement/strided.glsl",
        reads={"x": View(source, element)},
        writes={"y": View(target, element)},
        threads=math.prod(dim for dim, _, _ in axes),
        local_size=512 if lines else 128,
        defines={"RANK": len(axes), "TURN": lines is not None},
        uniforms={
            "dims": [axis[0] for axis in axes],
            "strides": [axis[1:] for axis in axes],
            "offsets": [offset // width for offset in offsets],
            "lines": lines or (0, 0),
        },
    )


def _in_blocks(axes: Sequence[_Axis]) -> tuple[list[_Axis], tuple[int, int]] | None:
    """The walk over 4 × 4 blocks, counted in vectors, if source and target run along different axes that allow it.

    Neighbouring invocations step along both, so that a GPU's loads and its stores each fill whole cache sectors.
    """
    *others, (columns, column_read, column_write) = axes
    along = next((axis for axis in others if axis[1] == 1), None)
    if column_write != 1 or not along:
        return None
    others.remove(along)
    rows, _, row_write = along
    if math.gcd(columns, column_read, rows, row_write, *(stride for axis in others for stride in axis[1:])) % 4:
        return None
    near = math.gcd(columns // 4, _ABREAST)
    blocks = [(columns // (4 * near), near * column_read, near), (rows // 4, 1, row_write), (near, column_read, 1)]
    return [*((dim, read // 4, write // 4) for dim, read, write in others), *blocks], (column_read // 4, row_write // 4)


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
