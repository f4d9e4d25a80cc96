"""Flat offsets that a kernel has worked out itself, and so need no checking."""

from collections.abc import Sequence

import numpy as np

from onnxscope.backends.gpu.device import Device, bits
from onnxscope.backends.gpu.tensor import GpuTensor


def offsets(gpu: Device, shape: Sequence[int]) -> GpuTensor:
    """Each element's own offset, as int32."""
    y = gpu.empty(shape, np.int32)
    bounds = gpu.tensor(np.array([0, y.size, 1], np.int32))
    gpu.launch("ops/common/range.glsl", reads={"bounds": bounds}, writes={"y": y}, threads=y.size)
    return y


def take(gpu: Device, x: GpuTensor, sources: GpuTensor) -> GpuTensor:
    """x's elements at the int32 offsets `sources`, and zero where one is negative."""
    y = gpu.empty(sources.shape, x.dtype)
    gpu.launch("ops/common/take.glsl", reads={"x": bits(x), "sources": sources}, writes={"y": bits(y)}, threads=y.size)
    return y
