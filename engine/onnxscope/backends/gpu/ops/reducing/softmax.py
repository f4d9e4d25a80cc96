"""Softmax, LogSoftmax and Hardmax."""

from collections.abc import Callable
from functools import partial

from onnxscope.backends.gpu.device import Device
from onnxscope.backends.gpu.ops.common.layout import around, axis_of
from onnxscope.backends.gpu.ops.common.take import offsets
from onnxscope.backends.gpu.ops.elementwise.pointwise import pointwise
from onnxscope.backends.gpu.ops.reducing.fold import MAX, SUM, locate, reduce
from onnxscope.backends.gpu.ops.reducing.reduction import log_of_shifted_sum
from onnxscope.backends.gpu.ops.reducing.rows import Statistic, normalize
from onnxscope.backends.gpu.registry import op
from onnxscope.backends.gpu.tensor import GpuTensor


def softmax(gpu: Device, x: GpuTensor, axis: int) -> GpuTensor:
    """Here and below, `axis` is not negative."""
    return normalize(gpu, x, [axis], [Statistic(MAX), Statistic(SUM, "ieee_exp(a - b)")], "ieee_exp(a - b) / c")


def log_softmax(gpu: Device, x: GpuTensor, axis: int) -> GpuTensor:
    top = reduce(gpu, x, [axis], MAX)
    return pointwise(gpu, "(a - b) - c", x, top, log_of_shifted_sum(gpu, x, [axis], top))


def hardmax(gpu: Device, x: GpuTensor, axis: int) -> GpuTensor:
    places = offsets(gpu, [x.shape[axis], *[1] * (x.rank - axis - 1)])
    found = locate(gpu, x, [axis], reduce(gpu, x, [axis], MAX))
    return pointwise(gpu, "a == b", found, places, dtype=x.dtype)


Normalizer = Callable[[Device, GpuTensor, int], GpuTensor]


def _flattened(function: Normalizer, gpu: Device, x: GpuTensor, *, axis: int = 1) -> GpuTensor:
    """Before opset 13, the axis and all that follow it are taken as one."""
    outer, dim, inner = around(x.shape, axis_of(axis, x.rank))
    return function(gpu, x.reshape(outer, dim * inner), 1).reshape(*x.shape)


def _along(function: Normalizer, gpu: Device, x: GpuTensor, *, axis: int = -1) -> GpuTensor:
    return function(gpu, x, axis_of(axis, x.rank))


for _name, _function in {"Softmax": softmax, "LogSoftmax": log_softmax, "Hardmax": hardmax}.items():
    op(_name)(partial(_flattened, _function))
    op(_name, since=13)(partial(_along, _function))
