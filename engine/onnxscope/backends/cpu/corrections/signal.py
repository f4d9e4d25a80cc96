"""Transforms and convolutions."""

from typing import Any

import numpy as np

from onnxscope.backends.cpu.corrections.table import corrects
from onnxscope.backends.cpu.evaluator import evaluate, evaluate_as
from onnxscope.model import Node
from onnxscope.tensors import Array


@corrects("DFT", "STFT")
def transform(node: Node, signal: Array, *values: Array | None) -> Any:
    """Which parts of a spectrum an inf or a NaN reaches depends on the algorithm, so all of it becomes NaN."""
    if node.op == "STFT" and signal.ndim == 2:  # PyTorch exports a real signal without the last axis.
        signal = signal[..., None]
    (y,) = evaluate(node, [signal, *values])
    if np.isfinite(signal).all():
        return y
    return np.where(np.isfinite(y).all(-1, keepdims=True), y, y.dtype.type(np.nan))


@corrects("ConvTranspose")
def conv_transpose(node: Node, x: Array, weights: Array, bias: Array | None = None) -> Array:
    """onnx.reference takes one group, and at least one image."""
    attributes = dict(node.attributes)
    groups, images = attributes.pop("group", 1), x if len(x) else np.zeros((1, *x.shape[1:]), x.dtype)
    parts = zip(np.split(images, groups, 1), np.split(weights, groups), strict=True)
    y = np.concatenate([evaluate_as(node.op, node.opset, *part, **attributes) for part in parts], 1)[: len(x)]
    return y if bias is None else y + bias.reshape(y.shape[1], *[1] * (y.ndim - 2))
