"""DequantizePacked, for the commoner GGUF block formats. The rest are left to the fallback."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from onnxscope import text
from onnxscope.backends.gpu.device import Device
from onnxscope.backends.gpu.errors import Invalid, Unsupported
from onnxscope.backends.gpu.ops.conversion.cast import cast, element_type
from onnxscope.backends.gpu.registry import op
from onnxscope.backends.gpu.tensor import GpuTensor


@dataclass(frozen=True)
class _Block:
    elements: int
    size: int
    value: str
    """GLSL for element j, in the terms of gguf.glsl."""


_BLOCKS = {
    "gguf:q4_0": _Block(32, 18, "half_at(0) * float(field(2, 4, 16, j) - 8)"),
    "gguf:q4_1": _Block(32, 20, "half_at(0) * float(field(4, 4, 16, j)) + half_at(2)"),
    "gguf:q5_0": _Block(32, 22, "half_at(0) * float(field(6, 4, 16, j) + 16 * field(2, 1, 1, j) - 16)"),
    "gguf:q5_1": _Block(32, 24, "half_at(0) * float(field(8, 4, 16, j) + 16 * field(4, 1, 1, j)) + half_at(2)"),
    "gguf:q8_0": _Block(32, 34, "half_at(0) * signed_at(2 + j)"),
    "gguf:q8_1": _Block(32, 36, "half_at(0) * signed_at(4 + j)"),
    "gguf:q2_k": _Block(256, 84, "q2_k(j)"),
    "gguf:q3_k": _Block(256, 110, "q3_k(j)"),
    "gguf:q4_k": _Block(256, 144, "six_bit_scaled(j / 32, field(16, 4, 32, j))"),
    "gguf:q5_k": _Block(256, 176, "six_bit_scaled(j / 32, field(48, 4, 32, j) + 16 * field(16, 1, 32, j))"),
    "gguf:q6_k": _Block(256, 210, "q6_k(j)"),
    "gguf:q8_k": _Block(256, 292, "uintBitsToFloat(short_at(0) | short_at(2) << 16) * signed_at(4 + j)"),
    "gguf:iq4_nl": _Block(32, 18, "half_at(0) * float(IQ4[field(2, 4, 16, j)])"),
    "gguf:iq4_xs": _Block(256, 136, "iq4_xs(j)"),
    "gguf:tq2_0": _Block(256, 66, "half_at(64) * float(field(0, 2, 32, j) - 1)"),
    "gguf:mxfp4": _Block(32, 17, "mxfp4(j)"),
    "gguf:q1_0": _Block(128, 18, "half_at(0) * float(2 * field(2, 1, 1, j) - 1)"),
    "gguf:q2_0": _Block(64, 18, "half_at(0) * float(field(2, 2, 1, j) - 1)"),
}


@op("DequantizePacked")
def dequantize_packed(
    gpu: Device, x: GpuTensor, *, format: str, shape: Sequence[int], output_dtype: int = 1
) -> GpuTensor:
    if format not in _BLOCKS:
        raise Unsupported(f"its kernel does not decode {format!r}")
    block, dtype = _BLOCKS[format], element_type(output_dtype)
    if dtype.name not in ("float32", "float16", "bfloat16", "float64"):
        raise Invalid(f"its result cannot be {dtype.name}")
    if not shape or min(shape) < 0 or shape[-1] % block.elements:
        raise Invalid(f"the shape {text.shape(shape)} does not end in whole blocks of {block.elements}")
    size = math.prod(shape) // block.elements * block.size
    if x.dtype != np.uint8 or x.shape != (size,):
        raise Invalid(f"its input must be uint8 {size}, and is {x.dtype.name} {text.shape(x.shape)}")
    y = gpu.empty(shape, np.float32)
    gpu.launch(
        "ops/conversion/gguf.glsl",
        reads={"x": x},
        writes={"y": y},
        threads=y.size,
        defines={"ELEMENTS": block.elements, "BYTES": block.size, "VALUE": block.value},
    )
    return cast(gpu, y, dtype)
