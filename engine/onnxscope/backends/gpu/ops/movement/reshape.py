"""Operators that give the same buffer another shape, and copy nothing."""

import math
from collections.abc import Sequence

from onnxscope import text
from onnxscope.backends.gpu.device import Device
from onnxscope.backends.gpu.errors import Invalid
from onnxscope.backends.gpu.ops.common.layout import axes_of, axis_of, integers
from onnxscope.backends.gpu.registry import op
from onnxscope.backends.gpu.tensor import GpuTensor
from onnxscope.tensors import Array


@op("Identity")
def identity(gpu: Device, x: GpuTensor) -> GpuTensor:
    return x


@op("Reshape", since=5, host=["shape"])
def reshape(gpu: Device, x: GpuTensor, shape: Array, *, allowzero: int = 0) -> GpuTensor:
    asked = integers(shape)
    kept = () if allowzero else x.shape
    dims = [kept[axis] if dim == 0 and axis < len(kept) else dim for axis, dim in enumerate(asked)]
    if dims.count(-1) == 1 and (known := -math.prod(dims)) > 0:
        dims[dims.index(-1)] = x.size // known
    if min(dims, default=0) < 0 or math.prod(dims) != x.size or (not allowzero and 0 in asked[x.rank :]):
        raise Invalid(f"a {text.shape(x.shape)} tensor cannot take the shape {asked}")
    return x.reshape(*dims)


@op("Flatten")
def flatten(gpu: Device, x: GpuTensor, *, axis: int = 1) -> GpuTensor:
    cut = axis if axis == x.rank else axis_of(axis, x.rank)
    return x.reshape(math.prod(x.shape[:cut]), math.prod(x.shape[cut:]))


@op("Squeeze")
def squeeze_1(gpu: Device, x: GpuTensor, *, axes: Sequence[int] = ()) -> GpuTensor:
    dropped = {axis_of(axis, x.rank) for axis in axes} or {axis for axis, dim in enumerate(x.shape) if dim == 1}
    if any(x.shape[axis] != 1 for axis in dropped):
        raise Invalid(f"the axes {list(axes)} of a {text.shape(x.shape)} tensor are not all of size 1")
    return x.reshape(*(dim for axis, dim in enumerate(x.shape) if axis not in dropped))


@op("Squeeze", since=13, host=["axes"])
def squeeze(gpu: Device, x: GpuTensor, axes: Array | None = None) -> GpuTensor:
    return squeeze_1(gpu, x, axes=() if axes is None else integers(axes))


@op("Unsqueeze")
def unsqueeze_1(gpu: Device, x: GpuTensor, *, axes: Sequence[int]) -> GpuTensor:
    dims = list(x.shape)
    for axis in sorted(axes_of(axes, x.rank + len(axes))):
        dims.insert(axis, 1)
    return x.reshape(*dims)


@op("Unsqueeze", since=13, host=["axes"])
def unsqueeze(gpu: Device, x: GpuTensor, axes: Array) -> GpuTensor:
    return unsqueeze_1(gpu, x, axes=integers(axes))
