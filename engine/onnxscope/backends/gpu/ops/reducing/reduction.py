"""The Reduce operators, ArgMax and ArgMin."""

from collections.abc import Callable, Collection
from functools import partial

import numpy as np

from onnxscope.backends.gpu.device import Device
from onnxscope.backends.gpu.errors import Invalid
from onnxscope.backends.gpu.ops.common.layout import axis_of, integers
from onnxscope.backends.gpu.ops.elementwise.pointwise import pointwise
from onnxscope.backends.gpu.ops.reducing.fold import MAX, MIN, PRODUCT, SUM, Fold, locate, reduce
from onnxscope.backends.gpu.registry import op
from onnxscope.backends.gpu.tensor import GpuTensor
from onnxscope.tensors import Array, is_float

Reduction = Callable[[Device, GpuTensor, Collection[int]], GpuTensor]


def mean(gpu: Device, x: GpuTensor, axes: Collection[int]) -> GpuTensor:
    if is_float(x.dtype):
        return reduce(gpu, x, axes, SUM, finish="ieee_div(a, y_t(count))")
    wide = np.uint64 if x.dtype.kind == "u" else np.int64
    return _as(gpu, reduce(gpu, x, axes, SUM, finish="a / y_t(max(count, 1))", dtype=wide), x)


def log_of_shifted_sum(gpu: Device, x: GpuTensor, axes: Collection[int], top: GpuTensor) -> GpuTensor:
    """log(Σ exp(x − top)), where `top` is the maximum. Its own term, 1, would swamp tiny ones, so log1p adds it."""
    term = "index == c ? a - b : ieee_exp(a - b)"
    return reduce(gpu, x, axes, SUM, term=term, finish="log1p(a)", given=[top, locate(gpu, x, axes, top)])


def _log_sum_exp(gpu: Device, x: GpuTensor, axes: Collection[int]) -> GpuTensor:
    top = reduce(gpu, x, axes, MAX)
    return pointwise(gpu, "abs(a) == y_t(INF) ? a : a + b", top, log_of_shifted_sum(gpu, x, axes, top))


def _in_floats(reduction: Reduction) -> Reduction:
    """Takes integers through float64."""

    def run(gpu: Device, x: GpuTensor, axes: Collection[int]) -> GpuTensor:
        return _as(gpu, reduction(gpu, x if is_float(x.dtype) else pointwise(gpu, "a", x, dtype=np.float64), axes), x)

    return run


def _as(gpu: Device, y: GpuTensor, like: GpuTensor) -> GpuTensor:
    return y if y.dtype == like.dtype else pointwise(gpu, "a", y, dtype=like.dtype)


_REDUCTIONS: dict[str, Reduction] = {
    "ReduceL1": partial(reduce, fold=SUM, term="a < x_t(0) ? x_t(0) - a : a"),
    "ReduceL2": _in_floats(partial(reduce, fold=SUM, term="a * a", finish="sqrt(a)")),
    "ReduceLogSum": _in_floats(partial(reduce, fold=SUM, finish="ieee_log(a)")),
    "ReduceLogSumExp": _in_floats(_log_sum_exp),
    "ReduceMax": partial(reduce, fold=MAX),
    "ReduceMean": mean,
    "ReduceMin": partial(reduce, fold=MIN),
    "ReduceProd": partial(reduce, fold=PRODUCT),
    "ReduceSum": partial(reduce, fold=SUM),
    "ReduceSumSquare": partial(reduce, fold=SUM, term="a * a"),
}


def _reduce(
    reduction: Reduction,
    gpu: Device,
    x: GpuTensor,
    axes_input: Array | None = None,
    *,
    axes: Collection[int] = (),
    keepdims: int = 1,
    noop_with_empty_axes: int = 0,
) -> GpuTensor:
    """The axes were an attribute before they became an input."""
    named = {axis_of(axis, x.rank) for axis in (axes if axes_input is None else integers(axes_input))}
    chosen = named if named or noop_with_empty_axes else range(x.rank)
    return _keep(reduction(gpu, x, chosen), chosen, keepdims)


def _arg(
    fold: Fold, gpu: Device, x: GpuTensor, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0
) -> GpuTensor:
    """A NaN wins either way, as in numpy."""
    axes = [axis_of(axis, x.rank)]
    if not x.shape[axis]:
        raise Invalid(f"axis {axis} is empty")
    found = locate(gpu, x, axes, reduce(gpu, x, axes, fold), last=bool(select_last_index))
    return _keep(pointwise(gpu, "a", found, dtype=np.int64), axes, keepdims)


def _keep(y: GpuTensor, axes: Collection[int], keepdims: int) -> GpuTensor:
    return y if keepdims else y.reshape(*(dim for axis, dim in enumerate(y.shape) if axis not in axes))


for _name, _reduction in _REDUCTIONS.items():
    op(_name, host=["axes_input"])(partial(_reduce, _reduction))
op("ArgMax")(partial(_arg, MAX))
op("ArgMin")(partial(_arg, MIN))
