"""Arithmetic at the ends of its types' ranges."""

from typing import Any

import ml_dtypes
import numpy as np

from onnxscope.backends.cpu.corrections.table import corrects
from onnxscope.backends.cpu.evaluator import evaluate
from onnxscope.model import Node
from onnxscope.tensors import Array, is_float


@corrects("Clip")
def clip(node: Node, x: Array, low: Array | None = None, high: Array | None = None) -> Any:
    """An omitted bound is the type's finite limit, so it clips an infinity."""
    (y,) = evaluate(node, [x, low, high][: len(node.inputs)])
    if node.opset < 11 or not is_float(x.dtype):
        return y
    limits = ml_dtypes.finfo(x.dtype)
    y = np.maximum(y, limits.min) if low is None else y
    return np.minimum(y, limits.max) if high is None else y


@corrects("Pow")
def power(node: Node, base: Array, exponent: Array) -> Any:
    """Whole powers are exact and wrap. Negative ones are truncated, which leaves something only of 1 and −1."""
    if base.dtype.kind not in "iu" or exponent.dtype.kind not in "iu":
        return evaluate(node, [base, exponent])[0]
    powers = np.power(base.astype(np.uint64), np.where(exponent < 0, exponent % 2, exponent).astype(np.uint64))
    return np.where((exponent < 0) & (base != 1) & (base != -1), 0, powers).astype(base.dtype)


@corrects("ReduceL2")
def reduce_l2(node: Node, x: Array, *axes: Array | None) -> Any:
    """The squares of integers must not wrap."""
    if x.dtype.kind not in "iu":
        return evaluate(node, [x, *axes])[0]
    return evaluate(node, [x.astype(np.float64), *axes])[0].astype(x.dtype)


@corrects("ReduceLogSumExp")
def reduce_log_sum_exp(node: Node, x: Array, *axes: Array | None) -> Any:
    return evaluate(node, [x, *axes])[0] if x.ndim else x


@corrects("ReduceSumSquare")
def reduce_sum_square(node: Node, x: Array, *axes: Array | None) -> Any:
    """numpy widens int32 as it sums."""
    return np.asarray(evaluate(node, [x, *axes])[0]).astype(x.dtype)


@corrects("ReduceMean")
def reduce_mean(node: Node, x: Array, axes: Array | None = None) -> Any:
    """Integers are summed in 64 bits and divided exactly, towards zero."""
    if x.dtype.kind not in "iu" or not x.size:
        return evaluate(node, [x, axes][: len(node.inputs)])[0]
    get = node.attributes.get
    named = tuple(get("axes", ()) if axes is None else axes.ravel().tolist())
    total = np.asarray(x.sum(named if named or get("noop_with_empty_axes") else None, keepdims=get("keepdims", 1) > 0))
    count = x.size // total.size
    return (total // count + ((total < 0) & (total % count != 0))).astype(x.dtype)
