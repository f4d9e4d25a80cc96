"""Elementwise arithmetic."""

from onnxscope.backends.gpu.device import Device
from onnxscope.backends.gpu.ops.pointwise import pointwise
from onnxscope.backends.gpu.registry import op
from onnxscope.backends.gpu.tensor import GpuTensor


@op("Add", since=7)
def add(gpu: Device, a: GpuTensor, b: GpuTensor) -> GpuTensor:
    return pointwise(gpu, "a + b", a, b)


@op("Sub", since=7)
def sub(gpu: Device, a: GpuTensor, b: GpuTensor) -> GpuTensor:
    return pointwise(gpu, "a - b", a, b)


@op("Mul", since=7)
def mul(gpu: Device, a: GpuTensor, b: GpuTensor) -> GpuTensor:
    return pointwise(gpu, "a * b", a, b)
