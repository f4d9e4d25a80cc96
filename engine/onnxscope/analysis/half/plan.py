"""Which inputs and results of each node can be float16, by its operator's type constraints."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from onnx import TensorProto, defs

from onnxscope.model import Graph, Model, Node
from onnxscope.model.graph import SHAPE_OPS

_UNCONVERTED = re.compile("Sequence|Optional|uantize|QLinear|^Range$|^MeanVarianceNormalization$")
"""Containers have one element type throughout, scales and counts need their digits, and the last has a float32 body."""

_COUNTS = {"Range": range(3), "OneHot": range(1, 2), "Resize": range(1, 4), "Upsample": range(1, 2)}
"""The positions of inputs that decide a shape."""


@dataclass(frozen=True)
class Halved:
    """The positions of a node's float32 inputs and outputs that become float16, unless the node is kept."""

    inputs: frozenset[int] = frozenset()
    outputs: frozenset[int] = frozenset()


Halving = Mapping[Node, Halved]


def plan(model: Model) -> Halving:
    """A node that is not in the result stays as it is. So does a tensor whose type cannot be told."""
    inferred = {name for name, signature in model.infer_signatures().items() if signature.dtype == np.float32}
    found: dict[Node, Halved] = {}
    _plan(model.graph, inferred, found)
    return found


def _plan(graph: Graph, given: Collection[str], found: dict[Node, Halved]) -> set[str]:
    """Adds the graph's nodes to `found`, and returns the names that are float32 in it."""
    floats = {*given, *(value.name for value in (*graph.inputs, *graph.outputs) if value.dtype == np.float32)}
    floats.update(name for name, array in graph.constants.items() if array.dtype == np.float32)
    counting = _counting(graph)
    for node in graph.nodes:
        for label, body in node.bodies.items():
            if label == "function":
                passed = zip(body.inputs, filter(None, node.inputs), strict=False)
                inner = _plan(body, [value.name for value, name in passed if name in floats], found)
                floats.update(
                    name for name, value in zip(node.outputs, body.outputs, strict=False) if value.name in inner
                )
            else:
                _plan(body, floats.intersection(body.captures), found)
        if node.bodies or node.is_constant or not defs.has(node.op, node.opset, node.domain):
            continue
        halved = _halved(node, floats)
        if halved != Halved() and not (node.domain or node in counting or _UNCONVERTED.search(node.op)):
            found[node] = halved
    return floats


def _halved(node: Node, floats: set[str]) -> Halved:
    """Also adds the node's float32 results to `floats`."""
    schema = defs.get_schema(node.op, node.opset, node.domain)
    allowed = {rule.type_param_str: rule.allowed_type_strs for rule in schema.type_constraints}
    inputs, outputs = _variables(node.inputs, schema.inputs), _variables(node.outputs, schema.outputs)
    bound = {variable for i, variable in inputs.items() if node.inputs[i] in floats}
    free = [variable for variable in outputs.values() if variable not in inputs.values()]
    makes_float = _makes_float(node)
    for i, variable in outputs.items():
        if variable in bound or allowed.get(variable, [variable]) == ["tensor(float)"] or makes_float:
            floats.add(node.outputs[i])

    # All the inputs of one type variable change together, or none does.
    fixed = {v for i, v in inputs.items() if node.inputs[i] not in floats or i in _COUNTS.get(node.kind, ())}
    if node.kind in ("Cast", "ConstantOfShape"):
        bound.update(free if makes_float else ())
    elif any("tensor(float)" in allowed.get(variable, ()) for variable in free):
        return Halved()  # The type of such a result may or may not follow that of an input.
    half = {variable for variable in bound - fixed if "tensor(float16)" in allowed.get(variable, ())}
    return Halved(*(frozenset(i for i, variable in side.items() if variable in half) for side in (inputs, outputs)))


def _variables(names: Sequence[str], formal: Sequence[defs.OpSchema.FormalParameter]) -> dict[int, str]:
    """The type variable at each position that is not omitted. The last parameter may be variadic."""
    return {i: formal[min(i, len(formal) - 1)].type_str for i, name in enumerate(names) if name and formal}


def _makes_float(node: Node) -> bool:
    if node.kind == "ConstantOfShape":
        return bool(node.attributes.get("value", np.float32(0)).dtype == np.float32)
    return node.kind == "Cast" and node.attributes.get("to") == TensorProto.FLOAT


def _counting(graph: Graph) -> set[Node]:
    """The nodes that only work out sizes. float16 cannot count past 2,048, which small samples would not show."""
    found: set[Node] = set()
    results = {value.name for value in graph.outputs}

    def counts(reader: Node, name: str) -> bool:
        places = [i for i, operand in enumerate(reader.inputs) if operand == name]
        return reader in found or (bool(places) and all(i in _COUNTS.get(reader.kind, ()) for i in places))

    for node in reversed(graph.nodes):
        readers = [counts(reader, name) for name in node.outputs for reader in graph.consumers.get(name, ())]
        to_integer = node.kind == "Cast" and node.attributes.get("to") in (TensorProto.INT32, TensorProto.INT64)
        only_counts = readers and all(readers) and results.isdisjoint(node.outputs)
        if node.kind not in SHAPE_OPS and (node.sizing or (node.static and (to_integer or only_counts))):
            found.add(node)
    return found
