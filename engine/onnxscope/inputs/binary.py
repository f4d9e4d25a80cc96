"""Raw binary files."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from onnxscope import text
from onnxscope.errors import InputError
from onnxscope.inputs.shapes import arrange
from onnxscope.inputs.stored import reading
from onnxscope.model import Signature
from onnxscope.tensors import Array


def read_raw(path: Path, signature: Signature, settings: Mapping[str, Any], note: Callable[[str], None]) -> Array:
    dtype = settings.get("dtype", signature.dtype)
    if dtype is None or dtype.kind == "O":
        raise InputError(f"{path} does not say its element type. After its name add one, as in ,dtype=float32.")
    with reading(path, "binary"):
        data = path.read_bytes()
    origin = f"{path}, {len(data):,} bytes read as {dtype},"
    if not data or len(data) % dtype.itemsize:
        raise InputError(f"{origin} {'ends within a value' if data else 'is empty'}.")
    array = arrange(np.frombuffer(data, np.uint8 if dtype.kind == "b" else dtype), signature, origin)
    note(f"{path.name}: read as {dtype} {text.shape(array.shape)}.")
    return array
