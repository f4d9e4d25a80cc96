"""Reads at given indices."""

import math

from onnxscope import text
from onnxscope.backends.gpu.device import Device, View, bits
from onnxscope.backends.gpu.errors import Invalid
from onnxscope.backends.gpu.ops.common.layout import around, axis_of, with_dim
from onnxscope.backends.gpu.ops.indexing.locate import Located, axis_fault, index_bits, locate_elements, locate_tuples
from onnxscope.backends.gpu.ops.movement.strided import widest
from onnxscope.backends.gpu.registry import op
from onnxscope.backends.gpu.tensor import GpuTensor


@op("Gather")
def gather(gpu: Device, x: GpuTensor, indices: GpuTensor, *, axis: int = 0) -> GpuTensor:
    axis = axis_of(axis, x.rank)
    return take(gpu, x, indices, axis, axis_fault(gpu, indices, axis, x.shape[axis]))


@op("GatherElements", since=11)
def gather_elements(gpu: Device, x: GpuTensor, indices: GpuTensor, *, axis: int = 0) -> GpuTensor:
    return _take_rows(gpu, x, locate_elements(gpu, x.shape, indices, axis))


@op("GatherND", since=11)
def gather_nd(gpu: Device, x: GpuTensor, indices: GpuTensor, *, batch_dims: int = 0) -> GpuTensor:
    return _take_rows(gpu, x, locate_tuples(gpu, x.shape, indices, batch_dims))


@op("ReverseSequence", since=10)
def reverse_sequence(
    gpu: Device, x: GpuTensor, lengths: GpuTensor, *, batch_axis: int = 1, time_axis: int = 0
) -> GpuTensor:
    if {batch_axis, time_axis} != {0, 1} or x.rank < 2:
        raise Invalid("its batch and time axes must be the first two of its input")
    if lengths.shape != (x.shape[batch_axis],):
        raise Invalid(f"`sequence_lens` has the shape {text.shape(lengths.shape)} for a batch of {x.shape[batch_axis]}")
    y = gpu.empty(x.shape, x.dtype)
    gpu.launch(
        "ops/indexing/reverse.glsl",
        reads={"x": bits(x), "lengths": index_bits(lengths)},
        writes={"y": bits(y), "fault": gpu.fault_flag(f"a sequence length is not from 0 to {x.shape[time_axis]}")},
        threads=y.size,
        uniforms={"dims": x.shape[:2], "inner": math.prod(x.shape[2:]), "time_axis": time_axis},
    )
    return y


def take(gpu: Device, x: GpuTensor, indices: GpuTensor, axis: int, fault: GpuTensor) -> GpuTensor:
    _, dim, inner = around(x.shape, axis)
    y = gpu.empty(with_dim(x.shape, axis, *indices.shape), x.dtype)
    width, element = widest(x, inner)
    gpu.launch(
        "ops/indexing/gather.glsl",
        reads={"x": View(x, element), "indices": index_bits(indices)},
        writes={"y": View(y, element), "fault": fault},
        threads=y.size // width,
        uniforms={"dim": dim, "count": indices.size, "inner": inner // width},
    )
    return y


def _take_rows(gpu: Device, x: GpuTensor, located: Located) -> GpuTensor:
    return take(gpu, x.reshape(located.rows, *located.row_shape), located.keys, 0, located.fault)
