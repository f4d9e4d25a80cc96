"""onnx.reference, one node at a time."""

from collections.abc import Sequence
from time import perf_counter
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.reference import ReferenceEvaluator

from onnxscope.backends.protocol import Timing
from onnxscope.model import Node


def run(node: Node, values: Sequence[Any]) -> tuple[list[Any], Timing]:
    start = perf_counter()
    inputs = [f"x{i}" if name else "" for i, name in enumerate(node.inputs)]
    outputs = [f"y{i}" if name else "" for i, name in enumerate(node.outputs)]
    feeds = {name: value for name, value in zip(inputs, values, strict=True) if name}
    proto = onnx.NodeProto(
        op_type=node.op, domain=node.domain, input=inputs, output=outputs, attribute=node.proto.attribute
    )
    graph = helper.make_graph(
        [proto],
        "node",
        [_declare(name, value) for name, value in feeds.items()],
        [onnx.ValueInfoProto(name=name) for name in outputs if name],
    )
    evaluator = ReferenceEvaluator(graph, opsets={node.domain: node.opset})
    ready = perf_counter()
    with np.errstate(all="ignore"):
        results = iter(evaluator.run(None, feeds))
    timing = Timing(perf_counter() - ready, ready - start)
    return [_as_value(next(results)) if name else None for name in outputs], timing


def _declare(name: str, value: Any) -> onnx.ValueInfoProto:
    if isinstance(value, np.ndarray):
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)
    return onnx.ValueInfoProto(name=name)


def _as_value(result: Any) -> Any:
    if isinstance(result, np.ndarray | np.generic):
        array = np.asarray(result, order="C")
        return array.astype(object) if array.dtype.kind == "U" else array
    return result
