"""onnx.reference as it is, one node at a time."""

from collections.abc import Sequence
from typing import Any

import onnx
from onnx.reference import ReferenceEvaluator

from onnxscope.backends.cpu import single
from onnxscope.model import Node, make_node


def evaluate(node: Node, values: Sequence[Any]) -> list[Any]:
    feeds = single.feeds_of(node, values)
    graph = single.graph_of(node, [single.declare(name, value) for name, value in feeds.items()])
    inner = {other.domain: other.opset for body in node.bodies.values() for other in body.walk()}
    opsets = {"": onnx.defs.onnx_opset_version(), **inner, node.domain: node.opset}
    return single.restored(node.outputs, ReferenceEvaluator(graph, opsets=opsets).run(None, feeds))


def evaluate_as(op: str, opset: int, *values: Any, **attributes: Any) -> Any:
    """The one result of another operator, or of another version."""
    return evaluate(make_node(op, len(values), opset, **attributes), values)[0]
