"""Rounds or wraps a fresh result to its element type, so that kernels can compute in the wider storage type."""

import numpy as np

from onnxscope.backends.gpu.device import Device, bits
from onnxscope.backends.gpu.tensor import GpuTensor
from onnxscope.tensors import DType

_NARROWINGS = {
    "float16": "to_half(word)",
    "bfloat16": "to_bfloat(word)",
    **{f"int{n}": f"uint(bitfieldExtract(int(word), 0, {n}))" for n in (2, 4, 8, 16)},
    **{f"uint{n}": f"bitfieldExtract(word, 0, {n})" for n in (2, 4, 8, 16)},
}

HALF: DType = np.dtype(np.float16)


def narrow(gpu: Device, tensor: GpuTensor, dtype: DType) -> None:
    """In place, and only if `tensor` is the work of the running node. Floats of 8 bits or fewer are left to kernels."""
    if not tensor.memory.sealed and (expression := _NARROWINGS.get(dtype.name)):
        gpu.launch(
            "narrow.glsl",
            reads={},
            writes={"y": bits(tensor)},
            threads=tensor.size,
            defines={"NARROW(word)": expression},
        )
