"""Operators without a kernel whose specification defines them as a function of other operators."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper

from onnxscope.model import Graph, Node, function_body
from onnxscope.tensors import DeviceTensor, Value


def body(node: Node, inputs: Sequence[Value]) -> Graph | None:
    """The node's body for inputs of these types and shapes, if it has one without control flow."""
    if not onnx.defs.has(node.op, node.opset, node.domain):
        return None
    schema: Any = onnx.defs.get_schema(node.op, node.opset, node.domain)
    if version := _newest(schema.context_dependent_function_opset_versions, node):
        types = [_type_of(value).SerializeToString() for value in inputs]
        data = schema.get_context_dependent_function_with_opset_version(version, node.proto.SerializeToString(), types)
    elif version := _newest(schema.function_opset_versions, node):
        data = schema.get_function_with_opset_version(version)
    else:
        return None
    defaults = [attribute.default_value for attribute in schema.attributes.values() if attribute.default_value.name]
    function = onnx.FunctionProto.FromString(data)
    # A body need not produce the outputs that the node omits.
    function.output[:] = [name for name, wanted in zip(function.output, node.outputs, strict=False) if wanted]
    graph = function_body(function, node, defaults)
    return graph if graph.nodes and not any(inner.bodies for inner in graph.nodes) else None


def _newest(versions: Sequence[int], node: Node) -> int | None:
    """Some bodies are written in a later opset than their operator's; any of them has the operator's meaning."""
    return max((version for version in versions if version <= node.opset), default=min(versions, default=None))


def _type_of(value: Value) -> onnx.TypeProto:
    if isinstance(value, np.ndarray | DeviceTensor):
        return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)
    return onnx.TypeProto()
