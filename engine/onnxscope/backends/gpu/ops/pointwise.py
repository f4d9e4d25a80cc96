"""Applies one GLSL expression to every element of up to five broadcast operands."""

from collections.abc import Sequence

from numpy.typing import DTypeLike

from onnxscope.backends.gpu.device import Device
from onnxscope.backends.gpu.ops.layout import broadcast, broadcast_strides, coalesce
from onnxscope.backends.gpu.tensor import GpuTensor


def pointwise(
    gpu: Device, expression: str, *operands: GpuTensor, dtype: DTypeLike | None = None, params: Sequence[float] = ()
) -> GpuTensor:
    """The expression reads the operands as a, b, c, d and e, and the float `params` as p[0] to p[3].

    The result has the first operand's type unless `dtype` is given.
    """
    y = gpu.empty(broadcast(*(x.shape for x in operands)), operands[0].dtype if dtype is None else dtype)
    dims, strides = coalesce(y.shape, [broadcast_strides(x.shape, y.rank) for x in operands])
    gpu.launch(
        "ops/pointwise.glsl",
        reads={f"x{i}": x for i, x in enumerate(operands)},
        writes={"y": y},
        threads=y.size,
        defines={"EXPRESSION": expression, "OPERANDS": len(operands), "RANK": len(dims)},
        uniforms={"dims": dims, "strides": strides, "p": params},
    )
    return y
