"""Applies one GLSL expression to every element of up to five broadcast operands."""

import math
from collections.abc import Sequence

from numpy.typing import DTypeLike

from onnxscope.backends.gpu.device import Device, View
from onnxscope.backends.gpu.ops.common.layout import broadcast, broadcast_strides, coalesce
from onnxscope.backends.gpu.tensor import GpuTensor

VARIABLES = "abcde"

_VECTORS = {"float": "vec4", "int": "ivec4", "uint": "uvec4"}
_VECTORS_FROM = 4096
"""Fewer elements than this do not repay compiling the expression four times over."""


def pointwise(
    gpu: Device,
    expression: str,
    *operands: GpuTensor,
    dtype: DTypeLike | None = None,
    params: Sequence[float] = (),
    shader: str = "ops/elementwise/pointwise.glsl",
) -> GpuTensor:
    """The expression reads the operands as a, b, c, d and e, and the float `params` as p[0] to p[3].

    The result has the first operand's type unless `dtype` is given; in GLSL the types are x0_t, x1_t… and y_t. The
    expression may call math.glsl, and the functions of another `shader` that ends by including pointwise.glsl.
    """
    y = gpu.empty(broadcast(*(x.shape for x in operands)), operands[0].dtype if dtype is None else dtype)
    dims, strides = coalesce(y.shape, [broadcast_strides(x.shape, y.rank) for x in operands])
    # Along the last axis every stride is 0 or 1. A lone axis may end in part of a vector, as buffers are padded.
    wide = (
        y.size >= _VECTORS_FROM
        and (len(dims) == 1 or dims[-1] % 4 == 0)
        and all(x.storage.glsl in _VECTORS for x in (y, *operands))
    )
    defines: dict[str, object] = {"EXPRESSION": expression, "OPERANDS": len(operands), "RANK": len(dims)}
    defines |= {"WIDTH": 4 if wide else 1, "y_t": y.storage.glsl}
    reads = {}
    for i, (x, own) in enumerate(zip(operands, strides, strict=True)):
        vector = wide and own[-1] == 1
        reads[f"source{i}"] = _view(x, vector)
        defines |= {f"x{i}_t": x.storage.glsl, f"LANE{i}": "[lane]" if vector else ""}
        if vector:
            own[:-1] = [stride // 4 for stride in own[:-1]]
    if wide:
        dims[-1] = -(-dims[-1] // 4)
    gpu.launch(
        shader,
        reads=reads,
        writes={"target": _view(y, wide)},
        threads=math.prod(dims),
        defines=defines,
        uniforms={"dims": dims, "strides": strides, "p": params},
    )
    return y


def _view(x: GpuTensor, vector: bool) -> View:
    return View(x, _VECTORS[x.storage.glsl] if vector else x.storage.glsl)
