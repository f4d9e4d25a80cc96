"""Softmaxes and normalisations."""

import math
from typing import Any

import numpy as np

from onnxscope.backends.cpu.corrections.table import corrects
from onnxscope.backends.cpu.evaluator import evaluate, evaluate_as
from onnxscope.model import Node
from onnxscope.tensors import Array


@corrects("Softmax", "Hardmax", before=13)
def over_flattened_axes(node: Node, x: Array) -> Any:
    axis = node.attributes.get("axis", 1)
    rows = x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))
    return evaluate_as(node.op, 13, rows, axis=-1).reshape(x.shape)


@corrects("LogSoftmax")
def log_softmax(node: Node, x: Array) -> Any:
    if not x.size:
        return x
    return over_flattened_axes(node, _spoiled(x)) if node.opset < 13 else evaluate(node, [_spoiled(x)])[0]


@corrects("SoftmaxCrossEntropyLoss")
def cross_entropy(node: Node, x: Array, *others: Array | None) -> Any:
    return tuple(evaluate(node, [_spoiled(x), *others]))


def _spoiled(x: Array) -> Array:
    """With +inf in a row the specification's sum holds exp(inf − inf), so the whole row is NaN."""
    return np.where(x == np.inf, x.dtype.type(np.nan), x)


@corrects("LRN")
def local_response(node: Node, x: Array) -> Array:
    get, size, wide = node.attributes.get, node.attributes["size"], x.astype(np.float64)
    padded = np.pad(wide**2, [(0, 0), ((size - 1) // 2, size // 2), *[(0, 0)] * (x.ndim - 2)])
    squares = np.lib.stride_tricks.sliding_window_view(padded, size, axis=1).sum(-1)
    return np.asarray(wide / (get("bias", 1.0) + get("alpha", 1e-4) / size * squares) ** get("beta", 0.75), x.dtype)


@corrects("BatchNormalization", before=14)
def inference_batch_normalization(node: Node, x: Array, *parameters: Array) -> Array:
    """onnx.reference mixes the batch's own statistics in."""
    if any(node.outputs[1:]):
        raise ValueError("training mode needs opset 14")
    scale, bias, mean, variance = (p.reshape(p.shape + (1,) * (x.ndim - 1 - p.ndim)) for p in parameters)
    return np.asarray(scale * (x - mean) / np.sqrt(variance + node.attributes.get("epsilon", 1e-5)) + bias, x.dtype)


@corrects("GroupNormalization")
def group_normalization(node: Node, x: Array, *parameters: Array) -> Array:
    """Its function body takes the variance as E[x²] − E[x]², which cancels far from zero. So does the next one's."""
    if not x.size:
        return x
    groups = x.astype(np.float64).reshape(len(x), node.attributes["num_groups"], -1)
    deviation = np.sqrt(groups.var(-1, keepdims=True) + node.attributes.get("epsilon", 1e-5))
    # There is a scale for each group at opset 18, and for each channel since 21.
    scale, bias = (parameter.astype(np.float64)[:, None] for parameter in parameters)
    normal = ((groups - groups.mean(-1, keepdims=True)) / deviation).reshape(len(x), len(scale), -1)
    return np.asarray((normal * scale + bias).reshape(x.shape), x.dtype)


@corrects("MeanVarianceNormalization")
def mean_variance_normalization(node: Node, x: Array) -> Array:
    wide, axes = x.astype(np.float64), tuple(node.attributes.get("axes", (0, 2, 3))) or None
    deviation = wide.std(axes, keepdims=True) + node.attributes.get("epsilon", 1e-9)
    return np.asarray((wide - wide.mean(axes, keepdims=True)) / deviation, x.dtype)
