"""Integer tensors are interpolated in float64, and then brought back into their type's range."""

import numpy as np

from onnxscope.backends.gpu.device import Device
from onnxscope.backends.gpu.ops.elementwise.pointwise import pointwise
from onnxscope.backends.gpu.tensor import GpuTensor
from onnxscope.tensors import DType

# Weights that sum to just under 1 must not turn a flat 255 into 254, or decide a tie.
_SETTLED = "roundEven(a * 1048576.0lf) * (1.0lf / 1048576.0lf)"


def to_real(gpu: Device, x: GpuTensor) -> GpuTensor:
    return pointwise(gpu, "a", x, dtype=np.float64) if x.dtype.kind in "iu" else x


def from_real(gpu: Device, y: GpuTensor, dtype: DType, *, truncate: bool) -> GpuTensor:
    """Towards zero if `truncate`, and else to the nearest."""
    if dtype.kind not in "iu":
        return y
    limits = np.iinfo(dtype)
    highest = limits.max if limits.bits < 64 else int(np.nextafter(float(limits.max), 0))
    whole = f"{'trunc' if truncate else 'roundEven'}({_SETTLED})"
    return pointwise(gpu, f"clamp({whole}, {limits.min}.0lf, {highest}.0lf)", y, dtype=dtype)
