"""onnx.reference, with the specification's answer wherever it is known to give another or none."""

import math
from collections.abc import Callable, Sequence
from time import perf_counter
from typing import Any

import numpy as np

from onnxscope.backends.cpu import pooling
from onnxscope.backends.cpu.evaluator import evaluate, evaluate_as
from onnxscope.backends.protocol import Timing
from onnxscope.model import Node
from onnxscope.tensors import Array

Correction = Callable[..., Any]
"""Takes the node and its inputs, and returns its result or a tuple of them."""

_CORRECTIONS: dict[str, tuple[Correction, float]] = {}


def run(node: Node, values: Sequence[Any]) -> tuple[list[Any], Timing]:
    start = perf_counter()
    correction, before = _CORRECTIONS.get(node.kind, (None, 0))
    with np.errstate(all="ignore"):
        result = correction(node, *values) if correction and node.opset < before else tuple(evaluate(node, values))
    results = result if isinstance(result, tuple) else (result,)
    return [_as_value(results[i]) if name else None for i, name in enumerate(node.outputs)], Timing(
        perf_counter() - start
    )


def _as_value(result: Any) -> Any:
    if isinstance(result, np.ndarray | np.generic):
        array = np.asarray(result, order="C")
        return array.astype(object) if array.dtype.kind == "U" else array
    return result


def _corrects(*ops: str, before: float = math.inf) -> Callable[[Correction], Correction]:
    def register(correction: Correction) -> Correction:
        _CORRECTIONS.update(dict.fromkeys(ops, (correction, before)))
        return correction

    return register


@_corrects("Softmax", "LogSoftmax", "Hardmax", before=13)
def _over_flattened_axes(node: Node, x: Array) -> Any:
    axis = node.attributes.get("axis", 1)
    rows = x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))
    return evaluate_as(node.op, 13, rows, axis=-1).reshape(x.shape)


@_corrects("BatchNormalization", before=14)
def _inference_batch_normalization(node: Node, x: Array, *parameters: Array) -> Array:
    """onnx.reference mixes the batch's own statistics in."""
    if any(node.outputs[1:]):
        raise ValueError("training mode needs opset 14")
    scale, bias, mean, variance = (p.reshape(p.shape + (1,) * (x.ndim - 1 - p.ndim)) for p in parameters)
    return np.asarray(scale * (x - mean) / np.sqrt(variance + node.attributes.get("epsilon", 1e-5)) + bias, x.dtype)


_corrects("AveragePool")(pooling.average_pool)


@_corrects("Upsample")
@_corrects("Resize", before=11)
def _first_resize(node: Node, x: Array, scales: Array | None = None) -> Any:
    """These take the source coordinate as index / scale. Nearest rounds it down, but up where it shrinks an axis."""
    factors = np.asarray(node.attributes["scales"] if scales is None else scales, np.float32)
    for axis, factor in enumerate(factors):
        x = evaluate_as(
            "Resize",
            19,
            x,
            np.zeros(0, np.float32),
            factors[axis : axis + 1],
            axes=[axis],
            mode=node.attributes.get("mode", "nearest"),
            coordinate_transformation_mode="asymmetric",
            nearest_mode="floor" if factor >= 1 else "ceil",
        )
    return x


@_corrects("DequantizeLinear", before=19)
def _early_dequantize(node: Node, *values: Array | None) -> Any:
    return evaluate_as(node.op, 19, *(value for value in values if value is not None), **node.attributes)


@_corrects("Scatter")
def _scatter(node: Node, *values: Array) -> Any:
    return evaluate_as("ScatterElements", 18, *values, **node.attributes)


@_corrects("STFT")
def _stft(node: Node, signal: Array, *values: Array | None) -> Any:
    """PyTorch exports a real signal without the last axis."""
    return evaluate(node, [signal[..., None] if signal.ndim == 2 else signal, *values])[0]


@_corrects("Optional")
def _optional(node: Node, value: Any = None) -> Any:
    return (value,)


@_corrects("Slice")
def _slice(node: Node, x: Array, *operands: Array | None) -> Array:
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
