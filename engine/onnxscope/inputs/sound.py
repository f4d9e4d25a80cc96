"""Sound files: whole, or cut into a chunk for each frame."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import Struct

from onnxscope import text
from onnxscope.errors import InputError
from onnxscope.inputs.shapes import arrange
from onnxscope.inputs.stored import reading
from onnxscope.model import Signature
from onnxscope.model.limits import excess
from onnxscope.tensors import Array

OPTIONS = ("rate", "chunk", "shape")
SUFFIXES = (".wav", ".flac", ".ogg", ".opus", ".mp3")


class Sound(Struct, frozen=True):
    """As an array, it is its first chunk."""

    chunks: Array
    """Along the first axis, each in the input's shape. Sound that is not cut is one chunk."""
    rate: int
    cut: bool

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.chunks[0], dtype, copy=copy)


def read_sound(path: Path, signature: Signature, settings: Mapping[str, Any], note: Callable[[str], None]) -> Sound:
    """From -1 to 1, or as 16-bit integers for an integer input."""
    samples, own = _decode(path)
    rate, channels, declared = settings.get("rate", own), samples.shape[1], signature.shape or ()
    kept = channels > 1 and channels in declared[-2:] and len(declared) > 1
    mixed = f"{channels} channels" if kept else "mono" if channels == 1 else f"{channels} channels mixed to one"
    told = f"{path.name}: {text.count(len(samples), 'sample')} at {own:,} Hz, {mixed}"
    samples = samples if kept else samples.mean(axis=1, keepdims=True)
    if problem := excess([max(len(samples) * rate // own, settings.get("chunk", 0)), samples.shape[1]]):
        raise InputError(f"The sound from {path} {problem}.")
    if rate != own:
        import soxr

        if not len(samples := soxr.resample(samples, own, rate)):
            raise InputError(f"{path} is shorter than one sample at {rate:,} Hz.")
    told += ", not resampled" if rate == own else f", resampled to {rate:,} Hz"
    length = settings.get("chunk", len(samples))
    silence = -len(samples) % length
    chunks = np.pad(samples, ((0, silence), (0, 0))).reshape(-1, length, samples.shape[1])
    if "chunk" in settings:
        told += (
            f", in {text.count(len(chunks), 'chunk')} of {length:,}{', the last padded with silence' * bool(silence)}"
        )
    note(f"{told}.")

    chunks = chunks[..., 0] if not kept else chunks if declared[-1] == channels else chunks.swapaxes(1, 2)
    if signature.dtype is None:
        chunks = chunks.astype(np.float32)
    elif signature.dtype.kind in "iu":
        chunks = np.rint(chunks * 32768).clip(-32768, 32767)
    try:
        shape = arrange(chunks[0], signature, str(path)).shape
    except InputError as error:
        fixed = [dim for dim in declared if isinstance(dim, int) and dim > max(channels, 1)]
        raise InputError(f"{error} To feed it in frames, add ,chunk={max(fixed)}." if fixed else str(error)) from None
    return Sound(chunks.reshape(-1, *shape), rate, "chunk" in settings)


def _decode(path: Path) -> tuple[Array, int]:
    """A column for each channel."""
    import soundfile

    with reading(path, "sound"), path.open("rb") as file, soundfile.SoundFile(file) as sound:
        # libsndfile only logs that a WAV is cut short. One written to a pipe has the largest length, and is whole.
        if (short := re.search(r"data : (\d+) \(should be", sound.extra_info)) and int(short[1]) < 0x7FFF0000:
            raise EOFError
        samples, rate = sound.read(always_2d=True), sound.samplerate
    if not samples.size:
        raise InputError(f"{path} has no sound in it.")
    return samples, rate
