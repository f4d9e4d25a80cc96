"""The normalisations. Statistics are taken in float32 or wider, whatever `stash_type` allows."""

import math
from collections.abc import Sequence

import numpy as np
from onnx import helper

from onnxscope import text
from onnxscope.backends.gpu.device import Device
from onnxscope.backends.gpu.errors import Invalid, Unsupported
from onnxscope.backends.gpu.ops.common.layout import axes_of, axis_of, broadcast
from onnxscope.backends.gpu.ops.elementwise.pointwise import pointwise
from onnxscope.backends.gpu.ops.reducing.fold import MAX, SUM, Window, slide
from onnxscope.backends.gpu.ops.reducing.rows import Statistic, last_two, normalize
from onnxscope.backends.gpu.registry import op
from onnxscope.backends.gpu.tensor import GpuTensor
from onnxscope.tensors import Shape

_EPSILON = 1e-5

# A second pass takes the rounding error out of the mean, so that a constant row comes out as exact zeros.
_MEAN = (
    Statistic(SUM, finish="ieee_div(a, y_t(count))"),
    Statistic(SUM, "a - b", "abs(b) == y_t(INF) ? b : b + a / y_t(count)"),
)
_VARIANCE = (*_MEAN, Statistic(SUM, "(a - c) * (a - c)", "a / y_t(count)"))
_INVERSE_DEVIATION = (*_MEAN, Statistic(SUM, "(a - c) * (a - c)", "1.0 / sqrt(a / y_t(count) + p[0])"))
_STANDARDIZED = "(a - b) * c * d + e"
"""Of x, the mean, the inverse deviation, the scale and the bias."""


@op("BatchNormalization", since=7)
def batch_normalization(
    gpu: Device,
    x: GpuTensor,
    *parameters: GpuTensor,
    epsilon: float = _EPSILON,
    momentum: float = 0.9,
    spatial: int = 1,
    training_mode: int = 0,
    opset: int,
    outputs: tuple[bool, ...],
) -> list[GpuTensor]:
    """Before opset 14, asking for the statistics is what selects training."""
    if any(outputs[3:]):
        raise Unsupported("the specification leaves open what its saved mean and variance hold")
    if any(outputs[1:]) and opset >= 14 and not training_mode:
        raise Invalid("it has running statistics only in training mode")
    lanes = _channels(x.reshape(x.size, 1) if x.rank == 1 else x)
    if not spatial:
        lanes = lanes.reshape(lanes.shape[0], lanes.shape[1] * lanes.shape[2], 1)
    scale, bias, *running = (_one_each(parameter, lanes.shape[1], 1) for parameter in parameters)
    training = training_mode or any(outputs[1:])
    centre, variance = current = last_two(gpu, lanes, [0, 2], _VARIANCE) if training else running
    inverse = pointwise(gpu, "1.0 / sqrt(a + p[0])", variance, params=[epsilon])
    y = pointwise(gpu, _STANDARDIZED, lanes, centre, inverse, scale, bias)
    updated = [
        pointwise(gpu, "a * p[0] + b * (1.0 - p[0])", old, new, params=[momentum]).reshape(*parameters[2].shape)
        for old, new in zip(running, current, strict=True)
        if training
    ]
    return [y.reshape(*x.shape), *updated]


@op("InstanceNormalization", since=6)
def instance_normalization(
    gpu: Device, x: GpuTensor, scale: GpuTensor, bias: GpuTensor, *, epsilon: float = _EPSILON
) -> GpuTensor:
    lanes = _channels(x)
    scale, bias = (_one_each(parameter, x.shape[1], 1) for parameter in (scale, bias))
    y = normalize(gpu, lanes, [2], _INVERSE_DEVIATION, _STANDARDIZED, scale, bias, params=[epsilon])
    return y.reshape(*x.shape)


@op("GroupNormalization", since=18)
def group_normalization(
    gpu: Device,
    x: GpuTensor,
    scale: GpuTensor,
    bias: GpuTensor,
    *,
    num_groups: int,
    epsilon: float = _EPSILON,
    stash_type: int = 1,
    opset: int,
) -> GpuTensor:
    """Scale and bias are per channel, but were per group before opset 21."""
    batch, channels, rest = _channels(x).shape
    if num_groups < 1 or channels % num_groups:
        raise Invalid(f"{channels} channels do not divide into {num_groups} groups")
    members = channels // num_groups
    lanes = x.reshape(batch, num_groups, members, rest)
    scale, bias = (_one_each(parameter, num_groups, members if opset >= 21 else 1, 1) for parameter in (scale, bias))
    y = normalize(gpu, lanes, [2, 3], _INVERSE_DEVIATION, _STANDARDIZED, scale, bias, params=[epsilon])
    return y.reshape(*x.shape)


@op("LayerNormalization")
def layer_normalization(
    gpu: Device,
    x: GpuTensor,
    scale: GpuTensor,
    bias: GpuTensor | None = None,
    *,
    axis: int = -1,
    epsilon: float = _EPSILON,
    stash_type: int = 1,
    outputs: tuple[bool, ...],
) -> list[GpuTensor | None]:
    """Exporters wrote this operator into the standard domain before opset 17 had it."""
    bias = bias or gpu.tensor(np.zeros((), x.dtype))
    _require_broadcast(x.shape, scale, bias)
    axes = range(axis_of(axis, x.rank), x.rank)
    if not any(outputs[1:]):
        return [normalize(gpu, x, axes, _INVERSE_DEVIATION, _STANDARDIZED, scale, bias, params=[epsilon])]
    centre, inverse = last_two(gpu, x, axes, _INVERSE_DEVIATION, [epsilon])
    stash = helper.tensor_dtype_to_np_dtype(stash_type)
    statistics = [
        pointwise(gpu, "a", statistic, dtype=stash) if wanted else None
        for statistic, wanted in zip((centre, inverse), outputs[1:], strict=False)
    ]
    return [pointwise(gpu, _STANDARDIZED, x, centre, inverse, scale, bias), *statistics]


@op("RMSNormalization", since=23)
def rms_normalization(
    gpu: Device, x: GpuTensor, scale: GpuTensor, *, axis: int = -1, epsilon: float = _EPSILON, stash_type: int = 1
) -> GpuTensor:
    _require_broadcast(x.shape, scale)
    axes = range(axis_of(axis, x.rank), x.rank)
    root = Statistic(SUM, "a * a", "sqrt(a / y_t(count) + p[0])")
    return normalize(gpu, x, axes, [root], "a / b * c", scale, params=[epsilon], dtype=scale.dtype)


@op("MeanVarianceNormalization", since=9)
def mean_variance_normalization(
    gpu: Device, x: GpuTensor, *, axes: Sequence[int] = (0, 2, 3), epsilon: float = 1e-9
) -> GpuTensor:
    over = axes_of(axes, x.rank) or range(x.rank)
    return normalize(gpu, x, over, _VARIANCE, "(a - b) / (sqrt(c) + p[0])", params=[epsilon])


@op("LpNormalization")
def lp_normalization(gpu: Device, x: GpuTensor, *, axis: int = -1, p: int = 2) -> GpuTensor:
    """Elements are first scaled by the largest, so that no square overflows or vanishes."""
    if p not in (1, 2):
        raise Invalid(f"p is {p}, not 1 or 2")
    limit = "1e300lf" if x.dtype == np.float64 else "1e30"
    scale = Statistic(MAX, "abs(a)", f"1.0 / clamp(a, 1.0 / {limit}, {limit})")
    norm = Statistic(SUM, "abs(a * b)") if p == 1 else Statistic(SUM, "(a * b) * (a * b)", "sqrt(a)")
    return normalize(gpu, x, [axis_of(axis, x.rank)], [scale, norm], "c == 0.0 ? c : a * b / c")


@op("LRN")
def lrn(
    gpu: Device, x: GpuTensor, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> GpuTensor:
    if size < 1:
        raise Invalid(f"its size is {size}")
    window = Window(size, positions=_channels(x).shape[1], pad=(size - 1) // 2)
    squares = slide(gpu, x, 1, window, SUM, term="a * a", finish="a / y_t(count)")
    return pointwise(gpu, "a * ieee_pow(p[0] + p[1] * b, y_t(-p[2]))", x, squares, params=[bias, alpha, beta])


def _channels(x: GpuTensor) -> GpuTensor:
    """x as (batch, channels, the rest)."""
    if x.rank < 2:
        raise Invalid(f"its input, of shape {text.shape(x.shape)}, has no channel axis")
    return x.reshape(*x.shape[:2], math.prod(x.shape[2:]))


def _one_each(parameter: GpuTensor, *shape: int) -> GpuTensor:
    if parameter.size != math.prod(shape):
        raise Invalid(f"a parameter has {parameter.size} elements where {math.prod(shape)} are needed")
    return parameter.reshape(*shape)


def _require_broadcast(shape: Shape, *parameters: GpuTensor) -> None:
    if broadcast(shape, *(parameter.shape for parameter in parameters)) != shape:
        raise Invalid(f"its scale or bias does not broadcast to {text.shape(shape)}")
