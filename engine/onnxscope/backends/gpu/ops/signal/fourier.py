"""DFT and STFT, as a mixed-radix FFT in float64: bins that should cancel do, and a phase taken of them is not noise."""

from functools import lru_cache

import numpy as np

from onnxscope import text
from onnxscope.backends.gpu.device import Device
from onnxscope.backends.gpu.errors import Invalid, Unsupported
from onnxscope.backends.gpu.ops.common.layout import around, axis_of, scalar, with_dim
from onnxscope.backends.gpu.registry import op
from onnxscope.backends.gpu.tensor import GpuTensor
from onnxscope.tensors import Array

_MAX_RADIX = 16_384
"""A prime factor costs that many steps for every element."""


@op("DFT", since=17, host=["dft_length"])
def dft_17(
    gpu: Device, x: GpuTensor, dft_length: Array | None = None, *, axis: int = 1, inverse: int = 0, onesided: int = 0
) -> GpuTensor:
    return dft(gpu, x, dft_length, np.array(axis), inverse=inverse, onesided=onesided)


@op("DFT", since=20, host=["dft_length", "axis"])
def dft(
    gpu: Device,
    x: GpuTensor,
    dft_length: Array | None = None,
    axis: Array | None = None,
    *,
    inverse: int = 0,
    onesided: int = 0,
) -> GpuTensor:
    along = axis_of(-2 if axis is None else int(scalar(axis, "axis")), x.rank)
    if along == x.rank - 1:
        raise Invalid("its last axis holds real and imaginary parts, and cannot be transformed")
    to_real = bool(onesided and inverse)
    outer, extent, inner = around(x.shape[:-1], along)
    size = 2 * (extent - 1) if to_real else extent
    size = size if dft_length is None else int(scalar(dft_length, "dft_length"))
    lanes = x.reshape(outer, extent, inner, x.shape[-1])
    y = _transform(gpu, lanes, size, inverse=bool(inverse), onesided=bool(onesided))
    return y.reshape(*with_dim(x.shape[:-1], along, y.shape[2]), y.shape[-1])


@op("STFT", since=17, host=["frame_step", "frame_length"])
def stft(
    gpu: Device,
    signal: GpuTensor,
    frame_step: Array,
    window: GpuTensor | None = None,
    frame_length: Array | None = None,
    *,
    onesided: int = 1,
) -> GpuTensor:
    """PyTorch exports a real signal without its last axis, and onnxruntime takes that."""
    if signal.rank not in (2, 3):
        raise Invalid(f"its signal is {text.shape(signal.shape)}, not batch × length × parts")
    batch, extent, parts = (*signal.shape, 1)[:3]
    hop, size = int(scalar(frame_step, "frame_step")), window.size if window else extent
    size = size if frame_length is None else int(scalar(frame_length, "frame_length"))
    if window and window.shape != (size,):
        raise Invalid(f"its window is {text.shape(window.shape)}, for frames of {size}")
    if hop < 1 or size > extent:
        raise Invalid(f"a signal of {extent} has no frames of {size} in steps of {hop}")
    frames = (extent - size) // hop + 1
    lanes = signal.reshape(batch, extent, 1, parts)
    y = _transform(gpu, lanes, size, onesided=bool(onesided), frames=frames, hop=min(hop, extent), window=window)
    return y.reshape(*y.shape[:3], 2)


def _transform(
    gpu: Device,
    x: GpuTensor,
    size: int,
    *,
    onesided: bool,
    inverse: bool = False,
    frames: int = 1,
    hop: int = 0,
    window: GpuTensor | None = None,
) -> GpuTensor:
    """From (outer, samples, inner, parts) to (outer, frames, bins, inner, parts)."""
    outer, extent, inner, parts = x.shape
    if parts not in (1, 2):
        raise Invalid(f"its last axis has {parts} elements, not 1 for a real signal or 2 for a complex one")
    if size < 1:
        raise Invalid(f"its length is {size}")
    radices, to_real = _radices(size), onesided and inverse
    layout = {"extent": extent, "inner": inner, "frames": frames, "hop": hop, "size": size}
    state = gpu.empty((outer, frames, inner, size), np.complex128)
    gpu.launch(
        "ops/signal/load.glsl",
        reads={"x": x} | ({"window": window} if window else {}),
        writes={"y": state},
        threads=state.size,
        defines={"WINDOWED": bool(window)},
        uniforms={**layout, "parts": parts, "mirrored": to_real},
    )
    twiddles, done = gpu.tensor(_twiddles(size, inverse)), 1
    for radix in radices:
        source, state = state, gpu.empty(state.shape, state.dtype)
        gpu.launch(
            "ops/signal/butterfly.glsl",
            reads={"x": source, "twiddles": twiddles},
            writes={"y": state},
            threads=state.size,
            steps=radix,
            uniforms={"size": size, "done": done, "radix": radix},
        )
        done *= radix
    bins, parts = size // 2 + 1 if onesided and not inverse else size, 1 if to_real else 2
    y = gpu.empty((outer, frames, bins, inner, parts), x.dtype)
    gpu.launch(
        "ops/signal/store.glsl",
        reads={"x": state},
        writes={"y": y},
        threads=y.size // parts,
        uniforms={**layout, "parts": parts, "bins": bins, "divisor": size if inverse else 1},
    )
    return y


def _radices(size: int) -> list[int]:
    """Its prime factors, with twos paired."""
    radices, rest = [], size
    for factor in (4, *range(2, min(size, _MAX_RADIX) + 1)):
        while rest % factor == 0:
            radices.append(factor)
            rest //= factor
        if rest == 1:
            return radices
    raise Unsupported(f"its length, {size}, has a prime factor above {_MAX_RADIX}")


@lru_cache(maxsize=8)
def _twiddles(size: int, inverse: bool) -> Array:
    """The roots of unity. Whole quarter turns are taken out first, so that those come out exact."""
    quarters, rest = np.divmod(4 * np.arange(size), size)
    roots: Array = np.array([1, 1j, -1, -1j])[quarters] * np.exp(0.5j * np.pi * rest / size)
    return roots if inverse else roots.conj()
