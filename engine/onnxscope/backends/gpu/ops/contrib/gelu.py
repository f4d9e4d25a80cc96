"""The Gelu variants."""

from onnxscope.backends.gpu.device import Device
from onnxscope.backends.gpu.ops.common.layout import check_shapes
from onnxscope.backends.gpu.ops.elementwise.activation import gelu, swish
from onnxscope.backends.gpu.ops.elementwise.formula import Formula
from onnxscope.backends.gpu.registry import op
from onnxscope.backends.gpu.tensor import GpuTensor


@op("com.microsoft.Gelu")
def exact_gelu(gpu: Device, x: GpuTensor) -> GpuTensor:
    return gelu(gpu, x)


@op("com.microsoft.BiasGelu")
def bias_gelu(gpu: Device, x: GpuTensor, bias: GpuTensor) -> GpuTensor:
    check_shapes(B=(bias, x.shape[-1:]))
    return Formula("gelu(a + b)")(gpu, x, bias)


@op("com.microsoft.FastGelu")
def fast_gelu(gpu: Device, x: GpuTensor, bias: GpuTensor | None = None) -> GpuTensor:
    check_shapes(bias=(bias, x.shape[-1:]))
    return Formula("gelu_tanh(a + b)")(gpu, x, bias) if bias else gelu(gpu, x, approximate="tanh")


@op("com.microsoft.QuickGelu")
def quick_gelu(gpu: Device, x: GpuTensor, *, alpha: float = 1.702) -> GpuTensor:
    return swish(gpu, x, alpha=alpha)
