"""Files that state their tensors' types and shapes. A tensor that has no name comes under the empty one."""

import base64
import io
import json
import struct
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any

import ml_dtypes
import numpy as np
import onnx
from google.protobuf.message import DecodeError

from onnxscope import text
from onnxscope.errors import InputError
from onnxscope.model.weights import Weights
from onnxscope.tensors import Array

TEXT = np.dtype(object)

_DAMAGE = (ValueError, TypeError, LookupError, AttributeError, OverflowError, EOFError, MemoryError, RuntimeError)
_DAMAGE_OF_FORMATS = (SyntaxError, TokenError, struct.error, zipfile.BadZipFile, zlib.error, DecodeError)

_SAFETENSORS_TYPES: dict[str, Any] = {
    "BOOL": np.bool_,
    "BF16": ml_dtypes.bfloat16,
    "F8_E4M3": ml_dtypes.float8_e4m3fn,
    "F8_E5M2": ml_dtypes.float8_e5m2,
    "C64": np.complex64,
    **{f"{kind}{8 * size}": f"<{kind.lower()}{size}" for kind in "IUF" for size in (1, 2, 4, 8)},
}


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Turns the many ways in which a parser fails into one message."""
    try:
        yield
    except (OSError, *_DAMAGE, *_DAMAGE_OF_FORMATS) as error:
        if isinstance(error, OSError) and error.strerror:
            raise InputError(f"Cannot open {path}: {error.strerror}.") from error
        if isinstance(error, json.JSONDecodeError):
            raise InputError(f"{path}, line {error.lineno}, is not valid JSON: {error.msg}.") from error
        if isinstance(error, UnicodeDecodeError):
            raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
        if "Object arrays" in str(error):
            raise InputError(f"{path} holds Python objects, which are never unpickled. Save plain arrays.") from error
        if "descr is not a valid dtype" in str(error):
            raise InputError(f"{path} has a type that numpy cannot read back. Save it as float32.") from error
        raise InputError(f"{path} is not a complete {kind} file. Save or copy it again.") from error


def read_numpy(path: Path) -> dict[str, Array]:
    with reading(path, ".npy or .npz"), path.open("rb") as file:
        return _numpy(file, path)


def read_proto(path: Path) -> dict[str, Array]:
    with reading(path, "TensorProto"):
        tensor = onnx.TensorProto.FromString(path.read_bytes())
        if not tensor.data_type:
            raise ValueError("no element type")
        return {tensor.name: Weights(path).dense(tensor)}


def read_safetensors(path: Path) -> dict[str, Array]:
    """The library's numpy loader lacks the types that numpy lacks."""
    from safetensors import SafetensorError, deserialize

    with reading(path, "safetensors"):
        try:
            tensors = dict(sorted(deserialize(path.read_bytes())))
        except SafetensorError as error:
            raise ValueError from error
        for name, entry in tensors.items():
            if entry["dtype"] not in _SAFETENSORS_TYPES:
                raise InputError(f"{path} holds {name!r} as {entry['dtype']}. Save it as float32 or as integers.")
        return {
            name: np.frombuffer(entry["data"], _SAFETENSORS_TYPES[entry["dtype"]]).reshape(entry["shape"])
            for name, entry in tensors.items()
        }


def read_json(path: Path) -> dict[str, Array]:
    """Nested lists, alone or by name, and what Polygraphy's `--save-inputs` and `--save-outputs` write."""
    with reading(path, "JSON"):
        content = json.loads(path.read_bytes())
        if isinstance(content, dict) and content.get("polygraphy_class") == "RunResults":
            content = _runner(dict(content["lst"]), path)[0]["outputs"]
        elif isinstance(content, list) and content and isinstance(content[0], dict):
            content = content[0]
        named = content if isinstance(content, dict) and "polygraphy_class" not in content else {"": content}
        return {name: _json_array(value, name, path) for name, value in named.items()}


READERS: dict[str, Callable[[Path], dict[str, Array]]] = {
    ".npy": read_numpy,
    ".npz": read_numpy,
    ".pb": read_proto,
    ".tensorproto": read_proto,
    ".safetensors": read_safetensors,
    ".json": read_json,
}


def _numpy(file: IO[bytes], path: Path) -> dict[str, Array]:
    loaded = np.load(file, allow_pickle=False)
    arrays = {"": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    if not all(isinstance(array, np.ndarray) for array in arrays.values()):
        raise InputError(f"{path} is a zip archive of other things than numpy arrays.")
    return {name: _native(array) for name, array in arrays.items()}


def _native(array: Array) -> Array:
    """numpy saves bfloat16 as two bytes of no type, and no other number in that way."""
    array = array.view(ml_dtypes.bfloat16) if array.dtype == "V2" else array
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def _runner(runs: dict[str, Any], path: Path) -> Any:
    """Beside another runner, onnxruntime is Polygraphy's reference and not what it tested."""
    tested = [name for name in runs if not name.startswith("onnxrt")] or list(runs)
    if len(tested) != 1:
        raise InputError(f"{path} holds the results of {text.count(len(runs), 'runner')}. Save those of one.")
    return runs[tested[0]]


def _json_array(value: Any, name: str, path: Path) -> Array:
    match value:
        case {"polygraphy_class": "LazyArray" | "LazyNumpyArray", "values": values}:
            return _json_array(values, name, path)
        case {"polygraphy_class": "ndarray", "array": encoded}:
            return _numpy(io.BytesIO(base64.b64decode(encoded)), path).popitem()[1]
        case {"polygraphy_class": "Tensor"}:
            raise InputError(f"{path} holds {name!r} as a PyTorch pickle, which is never unpickled. Save numpy arrays.")
    try:
        array = np.array(value)
    except ValueError:
        array = np.array(None)
    if array.dtype == object:
        raise InputError(
            f"{path} holds {repr(name) if name else 'a value'}, which is not a rectangular array or has a null."
        )
    return array
