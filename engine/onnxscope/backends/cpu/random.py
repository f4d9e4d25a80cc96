"""The random operators, drawn from the node's `seed` so that every lane and every replay gets the same numbers."""

from __future__ import annotations

from collections.abc import Sequence
from time import perf_counter
from typing import Any

import numpy as np
from onnx import helper

from onnxscope.backends.protocol import Timing
from onnxscope.model import Node
from onnxscope.tensors import Array

REASON = "random numbers are drawn on the CPU from the seed, the same for both lanes"


def run(node: Node, values: Sequence[Any]) -> tuple[list[Any], Timing]:
    # RandomState, because ONNX's Dropout test cases fix the numbers that it draws for a seed.
    generator = np.random.RandomState(int(node.attributes.get("seed", 0)) % 2**32)
    start = perf_counter()  # Only now, as numpy imports its generators at their first use.
    outputs = _dropout(generator, *values) if node.op == "Dropout" else [_draw(generator, node, *values)]
    if len(node.outputs) > len(outputs):
        raise ValueError(f"it has {len(node.outputs)} outputs, where the operator gives {len(outputs)}")
    return outputs[: len(node.outputs)], Timing(perf_counter() - start)


def _dropout(generator: np.random.RandomState, data: Array, ratio: Array | None, training: Array) -> list[Array]:
    rate = 0.5 if ratio is None else float(ratio.item())
    if not training.item() or not rate:
        return [data, np.ones(data.shape, bool)]
    kept = np.asarray(generator.uniform(0, 1, data.shape) >= rate)
    return [np.asarray(data * kept / (1 - rate), data.dtype), kept]


def _draw(generator: np.random.RandomState, node: Node, like: Array | None = None) -> Array:
    get = node.attributes.get
    if like is None:
        like = np.broadcast_to(np.float32(0), get("shape", ()))
    dtype = like.dtype
    drawn: Array
    if node.op == "Bernoulli":
        drawn = generator.uniform(0, 1, like.shape) < like
    elif node.op == "Multinomial":
        # The largest of the log-probabilities plus Gumbel noise is a sample of the distribution.
        noise = generator.gumbel(size=(like.shape[0], get("sample_size", 1), like.shape[1]))
        drawn, dtype = (like[:, None] + noise).argmax(-1), np.dtype(np.int32)
    elif node.op.startswith("RandomNormal"):
        drawn = generator.normal(get("mean", 0.0), get("scale", 1.0), like.shape)
    else:
        drawn = generator.uniform(get("low", 0.0), get("high", 1.0), like.shape)
    return np.asarray(drawn, helper.tensor_dtype_to_np_dtype(get("dtype", 0)) if get("dtype") else dtype)
