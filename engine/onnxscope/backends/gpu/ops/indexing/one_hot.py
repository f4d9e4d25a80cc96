"""OneHot."""

import numpy as np

from onnxscope import text
from onnxscope.backends.gpu.device import Device, bits
from onnxscope.backends.gpu.errors import Invalid
from onnxscope.backends.gpu.ops.common.layout import around, axis_of, scalar
from onnxscope.backends.gpu.ops.elementwise.pointwise import pointwise
from onnxscope.backends.gpu.registry import op
from onnxscope.backends.gpu.tensor import GpuTensor
from onnxscope.tensors import Array, is_float

_NO_CLASS = 1 << 30
"""Past the depth of any tensor that can be held."""


@op("OneHot", since=9, host=["depth"])
def one_hot(
    gpu: Device, indices: GpuTensor, depth: Array, values: GpuTensor, *, opset: int, axis: int = -1
) -> GpuTensor:
    if values.shape != (2,):
        raise Invalid(f"`values` has the shape {text.shape(values.shape)}, not the two values for off and on")
    axis, classes = axis_of(axis, indices.rank + 1), int(scalar(depth, "depth"))
    y = gpu.empty((*indices.shape[:axis], classes, *indices.shape[axis:]), values.dtype)
    if is_float(indices.dtype):
        indices = pointwise(gpu, f"abs(a) < x0_t({_NO_CLASS}) ? int(a) : {_NO_CLASS}", indices, dtype=np.int32)
    # Negative indices count from the end only since opset 11, and an unsigned one only looks negative.
    lowest = -classes if opset >= 11 and indices.dtype.kind == "i" else 0
    gpu.launch(
        "ops/indexing/one_hot.glsl",
        reads={"indices": bits(indices), "values": bits(values)},
        writes={"y": bits(y)},
        threads=y.size,
        uniforms={"depth": classes, "inner": around(y.shape, axis)[2], "lowest": lowest},
    )
    return y
