"""Operators that only move data."""

from typing import Any

import numpy as np

from onnxscope.backends.cpu.corrections.table import corrects
from onnxscope.backends.cpu.evaluator import evaluate_as
from onnxscope.model import Node
from onnxscope.tensors import Array


@corrects("Scatter")
def scatter(node: Node, *values: Array) -> Any:
    return evaluate_as("ScatterElements", 18, *values, **node.attributes)


@corrects("OneHot", before=11)
def one_hot(node: Node, indices: Array, depth: Array, values: Array) -> Any:
    """A negative index does not yet count from the end: it is out of range."""
    axis = node.attributes.get("axis", -1)
    hot = indices.astype(np.int64)[..., None] == np.arange(int(depth.item()))
    return values[np.moveaxis(hot, -1, axis).astype(int)]


@corrects("Dropout", before=12)
def dropout(node: Node, x: Array) -> Any:
    """Nothing is dropped in inference. Before opset 10 the mask has the input's type."""
    return x, np.ones(x.shape, bool if node.opset >= 10 else x.dtype)


@corrects("Optional")
def optional(node: Node, value: Any = None) -> Any:
    return (value,)


@corrects("Slice")
def slice_(node: Node, x: Array, *operands: Array | None) -> Array:
    """Going backwards, a start before the first element is clamped to it, where Python's slices give nothing."""
    if node.opset < 10:
        operands = tuple(node.attributes.get(name) for name in ("starts", "ends", "axes"))
    starts, ends, axes, steps = (
        None if value is None else np.ravel(value).tolist() for value in (*operands, None, None)[:4]
    )
    assert starts is not None and ends is not None
    index = [slice(None)] * x.ndim
    for start, end, axis, step in zip(
        starts, ends, axes or range(len(starts)), steps or [1] * len(starts), strict=True
    ):
        index[axis] = slice(max(start, -x.shape[axis]), end, step)
    return np.asarray(x[tuple(index)])
