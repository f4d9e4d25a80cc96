"""Opens a model, or says in one message why it cannot be opened."""

import gzip
import io
import os
import warnings
import zlib
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from onnxscope.errors import InputError
from onnxscope.model.graph import Model, Signature
from onnxscope.model.inline import Buffer
from onnxscope.model.limits import MAX_FILE_BYTES
from onnxscope.model.reader import Reader, opsets
from onnxscope.model.weights import Weights

ModelSource = str | os.PathLike[str] | onnx.ModelProto

_INFERENCE_ELEMENTS = 256
"""Shape inference needs the values of weights only where they are shapes, axes and the like."""

_IMPOSTORS = {
    b"version https://git-lfs": "a Git LFS pointer, not the model itself. Fetch the model with `git lfs pull`",
    b"<!doctype": "a web page, not an ONNX model. Download the file itself, not the page about it",
    b"<html": "a web page, not an ONNX model. Download the file itself, not the page about it",
    b"pk\x03\x04": "a zip archive, such as a PyTorch checkpoint or an .npz file, not an ONNX model",
    **dict.fromkeys((b"bzh", b"\xfd7zxz", b"7z\xbc\xaf", b"(\xb5/\xfd"), "compressed. Unpack it first"),
}
_MARKED = {
    (4, b"ORTM"): "in onnxruntime's own .ort format, which is not ONNX. Open the .onnx file that it was converted from",
    (4, b"TFL3"): "a TensorFlow Lite model. Convert it to ONNX, as tf2onnx does",
    (257, b"ustar"): "a tar archive. Unpack it, and open the .onnx file inside",
}
"""Known by these bytes at this offset."""


def load(source: ModelSource) -> Model:
    if isinstance(source, onnx.ModelProto):
        return build(source, source.graph.name or "model", None)
    path = Path(source)
    buffer = _read(path)
    proto, inline = _parse(path, buffer), buffer.weights()
    del buffer
    return build(proto, path.name, path, Weights(path, inline))


def _read(path: Path) -> Buffer:
    try:
        with path.open("rb") as opened:
            plain = opened if opened.seekable() else io.BufferedReader(io.BytesIO(opened.read()))
            file = gzip.open(plain) if plain.peek(2).startswith(b"\x1f\x8b") else plain  # noqa: SIM115
            # Unpacking stops at the end, and keeps nothing.
            size = file.seek(0, os.SEEK_END) if file is plain else file.seek(MAX_FILE_BYTES)
            if size >= MAX_FILE_BYTES:
                raise InputError(
                    f"{path} is over 2 GB, which no ONNX file can be. Export the model with external data."
                )
            file.seek(0)
            buffer = Buffer(size)
            if file.readinto(buffer.file) < size:
                raise EOFError
            return buffer
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"{path} is truncated or damaged. Copy or download the model again.") from error
    except OSError as error:
        raise InputError(f"Cannot open {path}: {error.strerror}.") from error


def _parse(path: Path, buffer: Buffer) -> onnx.ModelProto:
    if not (head := buffer.file[:512].tobytes()):
        raise InputError(f"{path} is empty. Copy or download the model again.")
    for start, description in _IMPOSTORS.items():
        if head.lstrip().lower().startswith(start):
            raise InputError(f"{path} is {description}.")
    for (offset, mark), description in _MARKED.items():
        if head.startswith(mark, offset):
            raise InputError(f"{path} is {description}.")
    form = onnx.serialization.registry.get_format_from_file_extension(path.suffix.lower())
    if form not in (None, "protobuf"):
        try:
            with warnings.catch_warnings(action="ignore"):  # that ONNX's own syntax is experimental
                return onnx.load_model_from_string(str(buffer.file, "utf-8-sig"), form)
        except Exception as error:  # the three parsers' errors share no narrower base
            raise InputError(
                f"{path} is not an ONNX model as UTF-8 {form}: {str(error).splitlines()[0][:200]}"
            ) from error
    try:
        return buffer.parse()
    except DecodeError as error:
        # A model begins with its IR version, which is field 1.
        if head.startswith(b"\x08"):
            raise InputError(f"{path} is truncated or damaged. Copy or download the model again.") from error
        raise InputError(f"{path} is not an ONNX model.") from error


def build(proto: onnx.ModelProto, name: str, path: Path | None, stored: Weights | None = None) -> Model:
    if not proto.graph.output:
        raise InputError(f"{path or name} is truncated or not an ONNX model: it has no graph with outputs.")
    if not proto.opset_import:
        raise InputError(f"{path or name} is truncated or very old: it does not say which opset it uses.")
    stored = stored or Weights(path)
    reader = Reader(stored, proto.functions)
    reader.check_size(proto.graph.node)
    try:
        weights = reader.weights(proto.graph)
        # Nodes point into the skeleton, so that the parsed file, with its copy of the weights, can be freed.
        skeleton = _skeleton(proto, weights)
        graph = reader.graph(skeleton.graph, opsets(proto.opset_import), weights)
    except (KeyError, ValueError) as error:
        raise InputError(f"{path or name} is damaged, or newer than this onnx package: {error}.") from error
    if graph.captures:
        missing = graph.captures[0]
        user = graph.consumers[missing][0] if missing in graph.consumers else "The model's output list"
        raise InputError(f"{user} reads {missing!r}, which no node, weight or input provides.")
    return Model(name, path, replace(graph, inputs=tuple(map(Signature.of, proto.graph.input))), skeleton, stored)


def _skeleton(proto: onnx.ModelProto, weights: Mapping[str, NDArray[Any]]) -> onnx.ModelProto:
    skeleton = onnx.ModelProto(ir_version=max(proto.ir_version, 4))
    for part in ("producer_name", "producer_version", "domain", "model_version", "doc_string"):
        setattr(skeleton, part, getattr(proto, part))
    skeleton.graph.name = proto.graph.name
    skeleton.metadata_props.extend(proto.metadata_props)
    skeleton.opset_import.extend(proto.opset_import)
    skeleton.functions.extend(proto.functions)
    for part in ("node", "input", "output", "value_info"):
        getattr(skeleton.graph, part).extend(getattr(proto.graph, part))
    declared = {info.name for info in proto.graph.input}
    for name, array in weights.items():
        if array.size <= _INFERENCE_ELEMENTS:
            skeleton.graph.initializer.append(numpy_helper.from_array(array, name))
        elif name not in declared:
            element = helper.np_dtype_to_tensor_dtype(array.dtype)
            skeleton.graph.input.append(helper.make_tensor_value_info(name, element, array.shape))
    return skeleton
