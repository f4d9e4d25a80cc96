"""The window functions, and the mel filter bank."""

from collections.abc import Sequence

import numpy as np
from onnx import TensorProto, helper

from onnxscope.backends.gpu.device import Device
from onnxscope.backends.gpu.errors import Invalid
from onnxscope.backends.gpu.ops.common.layout import scalar
from onnxscope.backends.gpu.ops.common.take import offsets
from onnxscope.backends.gpu.ops.elementwise.pointwise import pointwise
from onnxscope.backends.gpu.registry import op
from onnxscope.backends.gpu.tensor import GpuTensor
from onnxscope.tensors import Array


@op("HannWindow", since=17, host=["size"])
def hann(gpu: Device, size: Array, *, periodic: int = 1, output_datatype: int = TensorProto.FLOAT) -> GpuTensor:
    return _cosine_sum(gpu, size, (0.5, 0.5, 0), periodic, output_datatype)


@op("HammingWindow", since=17, host=["size"])
def hamming_17(gpu: Device, size: Array, *, periodic: int = 1, output_datatype: int = TensorProto.FLOAT) -> GpuTensor:
    return _cosine_sum(gpu, size, (25 / 46, 21 / 46, 0), periodic, output_datatype)


@op("HammingWindow", since=29, host=["size"])
def hamming(
    gpu: Device,
    size: Array,
    *,
    alpha: float = 0.54,
    beta: float = 0.46,
    periodic: int = 1,
    output_datatype: int = TensorProto.FLOAT,
) -> GpuTensor:
    return _cosine_sum(gpu, size, (alpha, beta, 0), periodic, output_datatype)


@op("BlackmanWindow", since=17, host=["size"])
def blackman(gpu: Device, size: Array, *, periodic: int = 1, output_datatype: int = TensorProto.FLOAT) -> GpuTensor:
    return _cosine_sum(gpu, size, (0.42, 0.5, 0.08), periodic, output_datatype)


@op("MelWeightMatrix", since=17, host=["num_mel_bins", "dft_length", "sample_rate", "lower_hertz", "upper_hertz"])
def mel_weight_matrix(
    gpu: Device,
    num_mel_bins: Array,
    dft_length: Array,
    sample_rate: Array,
    lower_hertz: Array,
    upper_hertz: Array,
    *,
    output_datatype: int = TensorProto.FLOAT,
) -> GpuTensor:
    """Triangles over whole bins, whose corners are evenly spaced on the mel scale."""
    bands, length = int(scalar(num_mel_bins, "num_mel_bins")), int(scalar(dft_length, "dft_length"))
    rate = int(scalar(sample_rate, "sample_rate"))
    lower, upper = (float(scalar(edge, "an edge")) for edge in (lower_hertz, upper_hertz))
    if (
        bands < 0
        or min(length, rate) < 1
        or not 0 <= lower <= upper
        or upper * (length + 1) // rate > (length + 1) // 2
    ):
        raise Invalid(f"{bands} bands from {lower} to {upper} Hz do not fit a DFT of {length} at {rate} Hz")
    hertz = 700 * np.expm1(np.linspace(np.log1p(lower / 700), np.log1p(upper / 700), bands + 2, endpoint=False))
    hertz[0] = lower
    corners = (length + 1) * hertz // rate
    triangle = "a == c ? 1.0lf : a <= b || a >= d ? 0.0lf : a < c ? (a - b) / (c - b) : (d - a) / (d - c)"
    operands = offsets(gpu, (length // 2 + 1, 1)), *(gpu.tensor(corners[i : i + bands]) for i in range(3))
    return pointwise(gpu, triangle, *operands, dtype=helper.tensor_dtype_to_np_dtype(output_datatype))


def _cosine_sum(gpu: Device, size: Array, weights: Sequence[float], periodic: int, datatype: int) -> GpuTensor:
    """w₀ − w₁ cos θ + w₂ cos 2θ, in float64."""
    count = int(scalar(size, "size"))
    period = np.float64(count if periodic else count - 1)
    constants = (gpu.tensor(np.array(value, np.float64)) for value in (period, *weights))
    angle = f"{2 * np.pi!r}lf * a / b"
    formula = f"c + e * ieee_cos(2.0lf * {angle}) - d * ieee_cos({angle})"
    return pointwise(gpu, formula, offsets(gpu, [count]), *constants, dtype=helper.tensor_dtype_to_np_dtype(datatype))
