"""Running sums and products."""

import math
from functools import partial

from onnxscope.backends.gpu.device import Device
from onnxscope.backends.gpu.ops.common.layout import around, axis_of, scalar
from onnxscope.backends.gpu.ops.reducing.fold import MAX, PRODUCT, SUM, Fold, Window, slide
from onnxscope.backends.gpu.registry import op
from onnxscope.backends.gpu.tensor import GpuTensor
from onnxscope.tensors import Array

_IN_ORDER = 16_384
"""Up to this length an axis is added up in plain order, and so rounds exactly as on the CPU. Speech models compare a
running sum with a bound, or take its sine, which would amplify any difference."""

_SPAN = 256
"""The length of the pieces that a longer axis is cut into."""

_TOP = f"({MAX.combine})"
_LOG_SUM_EXP = Fold(f"abs({_TOP}) == y_t(INF) ? {_TOP} : {_TOP} + log1p(ieee_exp(-abs(a - b)))", lambda _: -math.inf)


def scan(
    gpu: Device,
    x: GpuTensor,
    axis: int,
    fold: Fold,
    *,
    exclusive: int = 0,
    reverse: int = 0,
    in_order: int = _IN_ORDER,
) -> GpuTensor:
    outer, length, inner = around(x.shape, axis)
    span = max(length, 1) if length <= in_order else _SPAN
    pieces, reads = -(-length // span), {"x": x}
    if pieces > 1:
        totals = slide(gpu, x, axis, Window(span, pieces, stride=span), fold)
        reads["carry"] = scan(gpu, totals, axis, fold, exclusive=1, reverse=reverse, in_order=_SPAN)
    y = gpu.empty(x.shape, x.dtype)
    gpu.launch(
        "ops/reducing/cumulative.glsl",
        reads=reads,
        writes={"y": y},
        threads=outer * pieces * inner,
        steps=span,
        defines={**fold.defines(y), "CARRIED": pieces > 1},
        uniforms={
            "extent": length,
            "inner": inner,
            "pieces": pieces,
            "span": span,
            "exclusive": exclusive,
            "reverse": reverse,
        },
    )
    return y


def count_off(gpu: Device, marks: GpuTensor) -> tuple[GpuTensor, int]:
    """The running count of int32 marks of 0 and 1, flat, and their total, which is read back."""
    counts = scan(gpu, marks.reshape(marks.size), 0, SUM, in_order=_SPAN)
    return counts, int(counts.element(marks.size - 1)) if marks.size else 0


def _cumulate(fold: Fold, gpu: Device, x: GpuTensor, axis: Array, *, exclusive: int = 0, reverse: int = 0) -> GpuTensor:
    return scan(gpu, x, axis_of(int(scalar(axis, "axis")), x.rank), fold, exclusive=exclusive, reverse=reverse)


op("CumSum", since=11, host=["axis"])(partial(_cumulate, SUM))
op("CumProd", since=26, host=["axis"])(partial(_cumulate, PRODUCT))


@op("LogCumSumExp", since=29)
def log_cum_sum_exp(gpu: Device, x: GpuTensor, *, axis: int = 0) -> GpuTensor:
    return scan(gpu, x, axis_of(axis, x.rank), _LOG_SUM_EXP, in_order=_SPAN)
