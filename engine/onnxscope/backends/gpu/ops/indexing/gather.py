"""Reads at given indices."""

from onnxscope.backends.gpu.device import Device, bits
from onnxscope.backends.gpu.errors import Invalid
from onnxscope.backends.gpu.ops.layout import around, axis_of, with_dim
from onnxscope.backends.gpu.registry import op
from onnxscope.backends.gpu.tensor import GpuTensor


@op("Gather")
def gather(gpu: Device, x: GpuTensor, indices: GpuTensor, *, axis: int = 0) -> GpuTensor:
    if indices.dtype.kind != "i":
        raise Invalid(f"its indices are {indices.dtype}, not signed integers")
    axis = axis_of(axis, x.rank)
    _, dim, inner = around(x.shape, axis)
    y = gpu.empty(with_dim(x.shape, axis, *indices.shape), x.dtype)
    gpu.launch(
        "ops/indexing/gather.glsl",
        reads={"x": bits(x), "indices": bits(indices)},
        writes={"y": bits(y), "fault": gpu.fault_flag(f"an index is out of range for axis {axis}, of size {dim}")},
        threads=y.size,
        uniforms={"dim": dim, "count": indices.size, "inner": inner},
    )
    return y
