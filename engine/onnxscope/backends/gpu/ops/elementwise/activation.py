"""Activations, and Dropout as it is at inference."""

import numpy as np

from onnxscope import text
from onnxscope.backends.cpu import random
from onnxscope.backends.gpu.device import Device
from onnxscope.backends.gpu.errors import Invalid, Unsupported
from onnxscope.backends.gpu.ops.common.layout import broadcast, choice
from onnxscope.backends.gpu.ops.elementwise.formula import Formula, register
from onnxscope.backends.gpu.ops.movement.strided import full
from onnxscope.backends.gpu.registry import op
from onnxscope.backends.gpu.tensor import GpuTensor
from onnxscope.tensors import Array

register(
    {
        "HardSwish": Formula("a * nan_clamp(a * (ONE / 6) + 0.5, ZERO, ONE)"),
        "Mish": Formula("a * ieee_tanh(softplus(a))"),
        "Relu": Formula("nan_max(a, ZERO)", "max(a, ZERO)"),
        "Sigmoid": Formula("sigmoid(a)"),
        "Softplus": Formula("softplus(a)"),
        "Softsign": Formula("ieee_div(a, ONE + abs(a))"),
    },
    operands=1,
)

_SWISH = "a * sigmoid(p[0] * a)"
_GELUS = {"none": "gelu(a)", "tanh": "gelu_tanh(a)"}


@op("Celu")
def celu(gpu: Device, x: GpuTensor, *, alpha: float = 1.0) -> GpuTensor:
    return Formula("a > ZERO ? a : p[0] * expm1(ieee_div(a, real(p[0])))")(gpu, x, params=[alpha])


@op("Elu")
def elu(gpu: Device, x: GpuTensor, *, alpha: float = 1.0) -> GpuTensor:
    return selu(gpu, x, alpha=alpha, gamma=1.0)


@op("Selu", since=6)
def selu(
    gpu: Device, x: GpuTensor, *, alpha: float = 1.6732631921768188, gamma: float = 1.0507010221481323
) -> GpuTensor:
    return Formula("p[1] * (a < ZERO ? p[0] * expm1(a) : a)")(gpu, x, params=[alpha, gamma])


@op("HardSigmoid")
def hard_sigmoid(gpu: Device, x: GpuTensor, *, alpha: float = 0.2, beta: float = 0.5) -> GpuTensor:
    return Formula("nan_clamp(p[0] * a + p[1], ZERO, ONE)")(gpu, x, params=[alpha, beta])


@op("LeakyRelu")
def leaky_relu(gpu: Device, x: GpuTensor, *, alpha: float = 0.01) -> GpuTensor:
    return Formula("a < ZERO ? p[0] * a : a")(gpu, x, params=[alpha])


@op("ThresholdedRelu")
def thresholded_relu(gpu: Device, x: GpuTensor, *, alpha: float = 1.0) -> GpuTensor:
    return Formula("!is_nan(a) && a > p[0] ? a : ZERO")(gpu, x, params=[alpha])


@op("Shrink")
def shrink(gpu: Device, x: GpuTensor, *, bias: float = 0.0, lambd: float = 0.5) -> GpuTensor:
    floats = "is_nan(a) ? ZERO : a < -p[1] ? a + p[0] : a > p[1] ? a - p[0] : ZERO"
    # A whole bias is applied in the integer type, so that 64 bits stay exact.
    moved = "a {} integer(p[0])" if bias >= 0 and bias.is_integer() else "integer(double(a) {} p[0])"
    integers = f"double(a) < -p[1] ? {moved.format('+')} : double(a) > p[1] ? {moved.format('-')} : ZERO"
    return Formula(floats, integers)(gpu, x, params=[bias, lambd])


@op("PRelu", since=7)
def prelu(gpu: Device, x: GpuTensor, slope: GpuTensor) -> GpuTensor:
    if broadcast(x.shape, slope.shape) != x.shape:
        raise Invalid(f"a slope of {text.shape(slope.shape)} does not broadcast to {text.shape(x.shape)}")
    return Formula("a < ZERO ? a * b : a", "a < ZERO ? a * b : a")(gpu, x, slope)


@op("Swish")
def swish(gpu: Device, x: GpuTensor, *, alpha: float = 1.0) -> GpuTensor:
    return Formula(_SWISH)(gpu, x, params=[alpha])


@op("SwiGLU")
def swiglu(gpu: Device, gate: GpuTensor, value: GpuTensor, *, alpha: float = 1.0) -> GpuTensor:
    return _gated(gpu, _SWISH, gate, value, alpha)


@op("Gelu")
def gelu(gpu: Device, x: GpuTensor, *, approximate: str = "none") -> GpuTensor:
    return Formula(choice(_GELUS, "approximate", approximate))(gpu, x)


@op("GeGLU")
def geglu(gpu: Device, gate: GpuTensor, value: GpuTensor, *, approximate: str = "none") -> GpuTensor:
    return _gated(gpu, choice(_GELUS, "approximate", approximate), gate, value)


def _gated(gpu: Device, activation: str, gate: GpuTensor, value: GpuTensor, *params: float) -> GpuTensor:
    if gate.shape != value.shape:
        raise Invalid(f"its inputs must have one shape, and are {text.shape(gate.shape)} and {text.shape(value.shape)}")
    return Formula(f"{activation} * b")(gpu, gate, value, params=params)


@op("Dropout", since=7, host=("rate", "training"))
def dropout(
    gpu: Device,
    x: GpuTensor,
    rate: Array | None = None,
    training: Array | None = None,
    *,
    ratio: float = 0.5,
    seed: int = 0,
    opset: int,
    outputs: tuple[bool, ...],
) -> list[GpuTensor | None]:
    """The ratio, an attribute before opset 12 and an input since, matters only in training."""
    if training is not None and training.item() and (rate is None or rate.item()):
        raise Unsupported(random.REASON)
    kept = np.ones((), bool if opset >= 10 else x.dtype)
    return [x, full(gpu, x.shape, kept) if any(outputs[1:]) else None]
