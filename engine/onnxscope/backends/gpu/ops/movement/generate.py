"""Operators that make a tensor from a few parameters."""

import math

import numpy as np

from onnxscope.backends.gpu.device import Device
from onnxscope.backends.gpu.errors import Invalid
from onnxscope.backends.gpu.ops.common.layout import integers, scalar
from onnxscope.backends.gpu.ops.movement import strided
from onnxscope.backends.gpu.registry import op
from onnxscope.backends.gpu.storage import storage
from onnxscope.backends.gpu.tensor import GpuTensor
from onnxscope.tensors import Array


@op("ConstantOfShape", since=9, host=["shape"])
def constant_of_shape(gpu: Device, shape: Array, *, value: Array | None = None) -> GpuTensor:
    return strided.full(gpu, integers(shape), np.zeros((), np.float32) if value is None else scalar(value, "value"))


@op("Range", since=11, host=["start", "limit", "delta"])
def range_(gpu: Device, start: Array, limit: Array, delta: Array, *, stash_type: int = 1) -> GpuTensor:
    """Each element is `start + i * delta`, so no rounding accumulates, whatever `stash_type` allows."""
    given = {"start": start, "limit": limit, "delta": delta}
    bounds = np.array([scalar(value, name) for name, value in given.items()]).astype(storage(start.dtype).dtype)
    first, last, step = bounds
    if step == 0 or not np.isfinite(bounds).all():
        raise Invalid(f"there is no range from {first} to {last} in steps of {step}")
    if bounds.dtype.kind == "f":
        count = math.ceil(float(last - first) / float(step))
    else:
        count = -((int(first) - int(last)) // int(step))
    y = gpu.empty([max(count, 0)], start.dtype)
    gpu.launch("ops/common/range.glsl", reads={"bounds": gpu.tensor(bounds)}, writes={"y": y}, threads=y.size)
    return y
