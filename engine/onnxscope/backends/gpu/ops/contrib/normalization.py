"""RMS normalisation under its older name, and the layer normalisations that first add a residual."""

from onnxscope.backends.gpu.device import Device
from onnxscope.backends.gpu.ops.common.layout import check_shapes
from onnxscope.backends.gpu.ops.contrib.forms import decline
from onnxscope.backends.gpu.ops.elementwise.formula import Formula
from onnxscope.backends.gpu.ops.reducing.normalization import layer_normalization, rms_normalization
from onnxscope.backends.gpu.registry import op
from onnxscope.backends.gpu.tensor import GpuTensor

_SKIP_EPSILON = 1e-12


@op("SimplifiedLayerNormalization")
def simplified(
    gpu: Device,
    x: GpuTensor,
    scale: GpuTensor,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
    outputs: tuple[bool, ...],
) -> GpuTensor:
    """onnxruntime registers it in the standard domain."""
    decline(inv_std_var=any(outputs[1:]))
    return rms_normalization(gpu, x, scale, axis=axis, epsilon=epsilon)


@op("com.microsoft.SkipLayerNormalization")
def skip(
    gpu: Device,
    x: GpuTensor,
    residual: GpuTensor,
    gamma: GpuTensor,
    beta: GpuTensor | None = None,
    bias: GpuTensor | None = None,
    *,
    epsilon: float = _SKIP_EPSILON,
    outputs: tuple[bool, ...],
) -> list[GpuTensor | None]:
    check_shapes(gamma=(gamma, x.shape[-1:]), beta=(beta, x.shape[-1:]))
    total = _sum(gpu, x, residual, bias, outputs)
    return [*layer_normalization(gpu, total, gamma, beta, epsilon=epsilon, outputs=(True,)), None, None, total]


@op("com.microsoft.SkipSimplifiedLayerNormalization")
def skip_simplified(
    gpu: Device,
    x: GpuTensor,
    residual: GpuTensor,
    gamma: GpuTensor,
    bias: GpuTensor | None = None,
    *,
    epsilon: float = _SKIP_EPSILON,
    outputs: tuple[bool, ...],
) -> list[GpuTensor | None]:
    check_shapes(gamma=(gamma, x.shape[-1:]))
    total = _sum(gpu, x, residual, bias, outputs)
    return [rms_normalization(gpu, total, gamma, epsilon=epsilon), None, None, total]


def _sum(
    gpu: Device, x: GpuTensor, residual: GpuTensor, bias: GpuTensor | None, outputs: tuple[bool, ...]
) -> GpuTensor:
    decline(mean=any(outputs[1:2]), inv_std_var=any(outputs[2:3]))
    shared = residual.shape in (x.shape[-2:], (1, *x.shape[-2:])) and residual.rank <= x.rank
    check_shapes(skip=(None if shared else residual, x.shape), bias=(bias, x.shape[-1:]))
    return Formula("a + b + c")(gpu, x, residual, bias) if bias else Formula("a + b")(gpu, x, residual)
