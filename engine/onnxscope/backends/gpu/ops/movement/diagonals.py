"""Operators that keep or set diagonals of a matrix."""

import numpy as np
from onnx import helper

from onnxscope import text
from onnxscope.backends.gpu.device import Device, bits
from onnxscope.backends.gpu.errors import Invalid
from onnxscope.backends.gpu.ops.common.layout import scalar
from onnxscope.backends.gpu.ops.movement import strided
from onnxscope.backends.gpu.registry import op
from onnxscope.backends.gpu.tensor import GpuTensor
from onnxscope.tensors import Array


@op("Trilu", since=14, host=["k"])
def trilu(gpu: Device, x: GpuTensor, k: Array | None = None, *, upper: int = 1) -> GpuTensor:
    if x.rank < 2:
        raise Invalid(f"its input has the shape {text.shape(x.shape)}, which is no matrix")
    rows, columns = x.shape[-2:]
    edge = 0 if k is None else min(max(int(scalar(k, "k")), -rows), columns)
    y = gpu.empty(x.shape, x.dtype)
    gpu.launch(
        "ops/movement/triangle.glsl",
        reads={"x": bits(x)},
        writes={"y": bits(y)},
        threads=y.size,
        uniforms={"rows": rows, "columns": columns, "diagonals": (edge, columns) if upper else (-rows, edge)},
    )
    return y


@op("EyeLike", since=9)
def eye_like(gpu: Device, x: GpuTensor, *, dtype: int | None = None, k: int = 0) -> GpuTensor:
    if x.rank != 2:
        raise Invalid(f"its input has the shape {text.shape(x.shape)}, which is no matrix")
    element = x.dtype if dtype is None else helper.tensor_dtype_to_np_dtype(dtype)
    y = strided.full(gpu, x.shape, np.zeros((), element))
    (rows, columns), row, column = x.shape, max(-k, 0), max(k, 0)
    length = max(min(rows - row, columns - column), 0)
    strided.copy(gpu, [length], gpu.tensor(np.ones((), element)), [0], 0, y, [columns + 1], row * columns + column)
    return y
