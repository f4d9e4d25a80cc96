"""How each element type is laid out in a buffer.

Every element takes whole 32-bit words, so that no kernel packs bytes: narrow floats are held as float32, narrow
integers as 32-bit integers and booleans as 0 or 1.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from onnxscope.backends.gpu.errors import Unsupported
from onnxscope.tensors import DType, is_float


@dataclass(frozen=True)
class Storage:
    dtype: DType
    glsl: str

    @property
    def bits(self) -> str:
        """The GLSL type that moves an element untouched: NaN payloads and denormals too, and with no extension."""
        return {4: "uint", 8: "uvec2", 16: "uvec4"}[self.dtype.itemsize]


_WIDE = {"float64": "double", "int64": "int64_t", "uint64": "uint64_t", "complex64": "vec2", "complex128": "dvec2"}


@cache
def storage(dtype: DType) -> Storage:
    if dtype.kind in "OSU":
        raise Unsupported("strings cannot be held on the GPU")
    if dtype.name in _WIDE:
        return Storage(dtype, _WIDE[dtype.name])
    if is_float(dtype):
        return Storage(np.dtype(np.float32), "float")
    if dtype.name.startswith("int"):
        return Storage(np.dtype(np.int32), "int")
    return Storage(np.dtype(np.uint32), "uint")
