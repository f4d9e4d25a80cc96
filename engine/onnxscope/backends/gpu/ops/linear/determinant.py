"""Det."""

import math

import numpy as np

from onnxscope import text
from onnxscope.backends.gpu.device import Device
from onnxscope.backends.gpu.errors import Invalid
from onnxscope.backends.gpu.ops.elementwise.pointwise import pointwise
from onnxscope.backends.gpu.ops.movement import strided
from onnxscope.backends.gpu.ops.reducing.fold import MAX, SUM, locate, reduce
from onnxscope.backends.gpu.registry import op
from onnxscope.backends.gpu.tensor import GpuTensor


@op("Det", since=11)
def det(gpu: Device, x: GpuTensor) -> GpuTensor:
    """The product of the pivots of a Gaussian elimination with partial pivoting, in float64."""
    if x.rank < 2 or x.shape[-1] != x.shape[-2]:
        raise Invalid(f"its input, {text.shape(x.shape)}, is not of square matrices")
    batch = math.prod(x.shape[:-2])
    rest = pointwise(gpu, "a", x, dtype=np.float64)
    product = strided.full(gpu, (batch, 1), np.ones((), np.float64))
    for size in range(x.shape[-1], 0, -1):
        column = strided.gather(gpu, rest, (batch, size), (size * size, size))
        magnitudes = pointwise(gpu, "abs(a)", column)
        pivots = locate(gpu, magnitudes, [1], reduce(gpu, magnitudes, [1], MAX))
        # Moving a row to the top changes the sign once for each row that it passes.
        signed = "index != b ? 0.0lf : b % 2 == 0 ? a : -a"
        product = reduce(gpu, column, [1], SUM, term=signed, finish="a * c", given=[pivots, product])
        source, rest = rest, gpu.empty((batch, size - 1, size - 1), np.float64)
        gpu.launch(
            "ops/linear/determinant.glsl",
            reads={"x": source, "pivots": pivots},
            writes={"y": rest},
            threads=rest.size,
            uniforms={"size": size - 1},
        )
    return pointwise(gpu, "a", product, dtype=x.dtype).reshape(*x.shape[:-2])
