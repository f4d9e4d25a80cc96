"""A node as a graph of its own, whose inputs are x0, x1… and whose outputs are y0, y1…"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper

from onnxscope.model import Node


def names(node: Node) -> tuple[list[str], list[str]]:
    """Of its inputs and its outputs. An omitted one keeps its empty name."""
    inputs = [f"x{i}" if name else "" for i, name in enumerate(node.inputs)]
    return inputs, [f"y{i}" if name else "" for i, name in enumerate(node.outputs)]


def feeds_of(node: Node, values: Sequence[Any]) -> dict[str, Any]:
    return {name: value for name, value in zip(names(node)[0], values, strict=True) if name}


def declare(name: str, value: Any, *, sized: bool = True) -> onnx.ValueInfoProto:
    """With no type, if the value does not show it."""
    if isinstance(value, np.ndarray):
        shape = value.shape if sized else [None] * value.ndim
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), shape)
    if isinstance(value, list) and value and isinstance(value[0], np.ndarray):
        return helper.make_tensor_sequence_value_info(name, helper.np_dtype_to_tensor_dtype(value[0].dtype), None)
    return onnx.ValueInfoProto(name=name)


def graph_of(node: Node, inputs: Sequence[onnx.ValueInfoProto]) -> onnx.GraphProto:
    reads, makes = names(node)
    proto = onnx.NodeProto(
        op_type=node.op, domain=node.domain, attribute=node.proto.attribute, input=reads, output=makes
    )
    return helper.make_graph([proto], "node", inputs, [onnx.ValueInfoProto(name=name) for name in proto.output if name])


def restored(outputs: Iterable[str], results: Iterable[Any]) -> list[Any]:
    """Puts None back in the place of each omitted output."""
    remaining = iter(results)
    return [next(remaining) if name else None for name in outputs]
