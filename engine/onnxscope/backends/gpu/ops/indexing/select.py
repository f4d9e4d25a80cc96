"""Operators whose output size depends on the data. That one number is read back."""

import numpy as np

from onnxscope import text
from onnxscope.backends.gpu.device import Device, bits
from onnxscope.backends.gpu.errors import Invalid
from onnxscope.backends.gpu.ops.common.layout import axis_of, strides_of
from onnxscope.backends.gpu.ops.indexing.gather import take
from onnxscope.backends.gpu.ops.reducing.cumulative import count_off
from onnxscope.backends.gpu.registry import op
from onnxscope.backends.gpu.tensor import GpuTensor

# A float's sign bit does not count. Testing bits keeps a denormal from being flushed to zero.
_MAGNITUDES = {
    "float": "0x7fffffffu",
    "double": "uvec2(~0u, 0x7fffffffu)",
    "vec2": "uvec2(0x7fffffffu)",
    "dvec2": "uvec4(~0u, 0x7fffffffu, ~0u, 0x7fffffffu)",
}


@op("NonZero", since=9)
def non_zero(gpu: Device, x: GpuTensor) -> GpuTensor:
    marks = gpu.empty([x.size], np.int32)
    gpu.launch(
        "ops/indexing/mark.glsl",
        reads={"x": bits(x)},
        writes={"marks": marks},
        threads=x.size,
        defines={"MAGNITUDE": _MAGNITUDES.get(x.storage.glsl, "x_t(~0u)")},
    )
    counts, total = count_off(gpu, marks)
    y = gpu.empty([x.rank, total], np.int64)
    gpu.launch(
        "ops/indexing/compact.glsl",
        reads={"marks": marks, "counts": counts, "strides": gpu.tensor(np.array(strides_of(x.shape), np.int32))},
        writes={"y": bits(y)},
        threads=x.size,
        uniforms={"rank": x.rank, "count": y.shape[1]},
    )
    return y


@op("Compress", since=9)
def compress(gpu: Device, x: GpuTensor, condition: GpuTensor, *, axis: int | None = None) -> GpuTensor:
    if condition.rank != 1:
        raise Invalid(f"`condition` has the shape {text.shape(condition.shape)}, not one axis")
    x, axis = (x.reshape(x.size), 0) if axis is None else (x, axis_of(axis, x.rank))
    chosen = non_zero(gpu, condition)
    fault = gpu.fault_flag(f"`condition` is true past the {x.shape[axis]} elements that it selects from")
    return take(gpu, x, chosen.reshape(chosen.size), axis, fault)
