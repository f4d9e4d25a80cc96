"""Matrix products and convolutions of quantised tensors. Integers add up exactly, in 32 bits."""

from typing import Any

import numpy as np

from onnxscope import text
from onnxscope.backends.gpu.device import Device
from onnxscope.backends.gpu.errors import Invalid
from onnxscope.backends.gpu.ops.common.layout import broadcast
from onnxscope.backends.gpu.ops.conversion.quantize import quantize
from onnxscope.backends.gpu.ops.elementwise.pointwise import pointwise
from onnxscope.backends.gpu.ops.linear.conv import conv
from onnxscope.backends.gpu.ops.linear.matmul import matmul
from onnxscope.backends.gpu.registry import op
from onnxscope.backends.gpu.tensor import GpuTensor
from onnxscope.tensors import is_float


@op("MatMulInteger")
def matmul_integer(
    gpu: Device, a: GpuTensor, b: GpuTensor, a_zero: GpuTensor | None = None, b_zero: GpuTensor | None = None
) -> GpuTensor:
    left, right = _centred(gpu, a, a_zero and _along(a_zero, a, -2)), _centred(gpu, b, b_zero and _along(b_zero, b, -1))
    if left.dtype != right.dtype:  # QLinearMatMul may pair 8-bit floats with integers.
        left, right = (pointwise(gpu, "a", x, dtype=np.float32) for x in (left, right))
    return matmul(gpu, left, right)


@op("QLinearMatMul")
def qlinear_matmul(
    gpu: Device,
    a: GpuTensor,
    a_scale: GpuTensor,
    a_zero: GpuTensor,
    b: GpuTensor,
    b_scale: GpuTensor,
    b_zero: GpuTensor,
    y_scale: GpuTensor,
    y_zero: GpuTensor,
) -> GpuTensor:
    sums = matmul_integer(gpu, a, b, a_zero, b_zero)
    rows, columns = _along(a_scale, a, -2), _along(b_scale, b, -1)
    # Where the other factor is a vector, the result lacks the axis that these are broadcast along.
    rows = rows.reshape(*rows.shape[:-1]) if b.rank == 1 else rows
    columns = columns.reshape(*columns.shape[:-2], *columns.shape[-1:]) if a.rank == 1 else columns
    return _requantized(gpu, sums, rows, columns, y_scale, y_zero)


@op("ConvInteger", forwards=conv)
def conv_integer(
    gpu: Device,
    x: GpuTensor,
    w: GpuTensor,
    x_zero: GpuTensor | None = None,
    w_zero: GpuTensor | None = None,
    b: GpuTensor | None = None,
    **attributes: Any,
) -> GpuTensor:
    """Only QLinearConv has a bias."""
    x, w = _centred(gpu, x, x_zero and _scalar(x_zero)), _centred(gpu, w, w_zero and _along(w_zero, w, -w.rank))
    return conv(gpu, x, w, b, **attributes)


@op("QLinearConv", forwards=conv)
def qlinear_conv(
    gpu: Device,
    x: GpuTensor,
    x_scale: GpuTensor,
    x_zero: GpuTensor,
    w: GpuTensor,
    w_scale: GpuTensor,
    w_zero: GpuTensor,
    y_scale: GpuTensor,
    y_zero: GpuTensor,
    b: GpuTensor | None = None,
    **attributes: Any,
) -> GpuTensor:
    sums = conv_integer(gpu, x, w, x_zero, w_zero, b, **attributes)
    return _requantized(gpu, sums, _scalar(x_scale), _along(w_scale, sums, 1 - sums.rank), y_scale, y_zero)


def _centred(gpu: Device, x: GpuTensor, zero: GpuTensor | None) -> GpuTensor:
    """x less its zero point, so that a convolution's padding is plain zero."""
    dtype = np.dtype(np.float32 if is_float(x.dtype) else np.int32)
    if zero is None:
        return GpuTensor(x.memory, x.shape, dtype)

    def subtract() -> GpuTensor:
        return pointwise(gpu, "y_t(a) - y_t(b)", x, zero, dtype=dtype)

    return gpu.derive(x, (zero.memory, zero.shape), subtract) if zero.memory.constant else subtract()


def _requantized(
    gpu: Device, sums: GpuTensor, left: GpuTensor, right: GpuTensor, scale: GpuTensor, zero: GpuTensor
) -> GpuTensor:
    """The three scales are combined first, as they are on a CPU, so that ties fall the same way."""
    factor = pointwise(gpu, "ieee_div(a * b, c)", left, right, _scalar(scale), dtype=np.float32)
    scaled = pointwise(gpu, "float(a) * b", sums, factor, dtype=np.float32)
    return quantize(gpu, scaled, gpu.tensor(np.ones((), np.float32)), _scalar(zero))


def _along(parameter: GpuTensor, x: GpuTensor, axis: int) -> GpuTensor:
    """A scale or zero point in a shape that broadcasts to x. A vector lies along `axis`, which counts from the end."""
    if parameter.size == 1:
        return parameter.reshape()
    shaped = parameter.reshape(parameter.size, *[1] * (-axis - 1)) if parameter.rank == 1 else parameter
    if x.rank < 2 or broadcast(shaped.shape, x.shape) != x.shape:
        raise Invalid(
            f"a scale or zero point of shape {text.shape(parameter.shape)} does not fit {text.shape(x.shape)}"
        )
    return shaped


def _scalar(parameter: GpuTensor) -> GpuTensor:
    if parameter.size != 1:
        raise Invalid(f"a scale or zero point of shape {text.shape(parameter.shape)} must be a scalar")
    return parameter.reshape()
