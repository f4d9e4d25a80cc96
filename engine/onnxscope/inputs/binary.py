"""Bare samples: raw binary files, and WAV sound."""

import struct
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

_PCM, _FLOAT, _EXTENSIBLE = 1, 3, 0xFFFE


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


def read_sound(path: Path, signature: Signature, settings: Mapping[str, Any], note: Callable[[str], None]) -> Array:
    """From -1 to 1, or as 16-bit integers for an integer input. It is never resampled."""
    with reading(path, "WAV"):
        frames, rate = _decode(path)
    if signature.dtype is not None and signature.dtype.kind in "iu":
        frames = frames * 32768
    channels, declared = frames.shape[1], signature.shape or ()
    if channels > 1 and channels in declared[-2:] and len(declared) > 1:
        values, how = frames if declared[-1] == channels else frames.T, f"{channels} channels"
    else:
        values, how = frames.mean(axis=1), "mono" if channels == 1 else f"{channels} channels mixed to one"
    note(f"{path.name}: {text.count(len(frames), 'sample')} at {rate:,} Hz, {how}, not resampled.")
    if signature.dtype is None or signature.dtype.kind in "iu":
        values = values.astype(np.float32) if signature.dtype is None else np.rint(values).clip(-32768, 32767)
    return arrange(values, signature, str(path))


def _decode(path: Path) -> tuple[Array, int]:
    """The `wave` module reads neither floats nor, before Python 3.12, the header that 24-bit files have."""
    data = memoryview(path.read_bytes())
    if (bytes(data[:4]), bytes(data[8:12])) != (b"RIFF", b"WAVE"):
        raise InputError(f"{path} is not a WAV file. Convert it to one.")
    chunks, at = {}, 12
    while b"data" not in chunks:
        name, length = struct.unpack_from("<4sI", data, at)
        chunks[name] = data[at + 8 : at + 8 + length]
        at += 8 + length + length % 2
    # A program that writes to a pipe cannot go back to fill the length in, and leaves the largest one.
    if len(chunks[b"data"]) < length < 0x7FFF0000:
        raise EOFError
    encoding, channels, rate, _, _, bits = struct.unpack_from("<HHIIHH", chunks[b"fmt "])
    if encoding == _EXTENSIBLE:
        (encoding,) = struct.unpack_from("<H", chunks[b"fmt "], 24)
    if bits not in {_PCM: (8, 16, 24, 32), _FLOAT: (32, 64)}.get(encoding, ()):
        raise InputError(f"{path} is compressed. Save it as PCM or as floating point.")
    if encoding == _FLOAT:
        samples = np.frombuffer(chunks[b"data"], f"<f{bits // 8}").astype(np.float64)
    else:
        narrow = np.frombuffer(chunks[b"data"], np.uint8).reshape(-1, bits // 8)
        wide = np.pad(narrow ^ 128 if bits == 8 else narrow, ((0, 0), (4 - bits // 8, 0)))
        samples = wide.view("<i4") / 2**31
    if not samples.size:
        raise InputError(f"{path} has no sound in it.")
    return samples.reshape(-1, channels), rate
