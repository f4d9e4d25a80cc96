"""Turns graph and function protos into sorted `Graph`s."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain, filterfalse
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import AttributeProto, helper, numpy_helper

from onnxscope.errors import InputError
from onnxscope.model import order
from onnxscope.model.graph import Graph, Node, Signature
from onnxscope.model.limits import MAX_NESTING, MAX_NODES
from onnxscope.model.weights import Weights

_CONSTANTS: dict[str, tuple[int, Any]] = {
    "value": (AttributeProto.TENSOR, None),
    "sparse_value": (AttributeProto.SPARSE_TENSOR, None),
    **{
        f"value_{kind}{plural}": (getattr(AttributeProto, (kind + plural).upper()), dtype)
        for kind, dtype in {"float": np.float32, "int": np.int64, "string": object}.items()
        for plural in ("", "s")
    },
}

_FEW = 8

Opsets = Mapping[str, int]


def opsets(imports: Iterable[onnx.OperatorSetIdProto]) -> dict[str, int]:
    versions = {_domain(entry.domain): entry.version for entry in imports}
    if odd := [version for version in versions.values() if not 0 <= version < 1 << 31]:
        raise ValueError(f"it asks for opset {odd[0]}")
    return versions


def make_node(op: str, inputs: int, opset: int, outputs: int = 1, **attributes: Any) -> Node:
    """A node outside any model, for the engine's own use of an operator."""
    names = [f"x{i}" for i in range(inputs)], [f"y{i}" for i in range(outputs)]
    return Reader(Weights(None)).node(helper.make_node(op, *names, name=op, **attributes), -1, {"": opset})


def with_attributes(node: Node, changes: Mapping[str, AttributeProto | None]) -> Node:
    """The same node but for these attributes, none of which is a graph. None takes one away."""
    proto, reader = onnx.NodeProto(), Reader(Weights(None))
    proto.CopyFrom(node.proto)
    del proto.attribute[:]
    proto.attribute.extend(each for each in node.proto.attribute if each.name not in changes)
    proto.attribute.extend(each for each in changes.values() if each is not None)
    kept = {name: value for name, value in node.attributes.items() if name not in changes}
    given = {name: reader._attribute(each) for name, each in changes.items() if each is not None}
    return replace(node, attributes=kept | given, proto=proto)


def function_body(function: onnx.FunctionProto, call: Node, defaults: Iterable[AttributeProto] = ()) -> Graph:
    """The graph that `call` stands for, where an operator is defined as a function."""
    versions = {"": onnx.defs.onnx_opset_version(), call.domain: call.opset}  # FlexAttention's body names none.
    return Reader(Weights(None)).function(function, call.proto, versions, defaults)


class Reader:
    """Reads the graphs of one model, numbering their nodes as it goes."""

    def __init__(self, weights: Weights, functions: Iterable[onnx.FunctionProto] = ()) -> None:
        self._weights = weights
        self._functions = {(_domain(f.domain), f.name, f.overload): f for f in functions}
        self._count = 0
        self._depth = 0
        self._small: dict[bytes, NDArray[Any]] = {}
        """An exporter writes the same few numbers thousands of times."""
        self._sizes: dict[tuple[str, str, str], int] = {}

    def check_size(self, nodes: Sequence[onnx.NodeProto], depth: int = 1) -> int:
        """Counts nodes as if functions were expanded, without expanding them: a small file can stand for billions."""
        count = len(nodes)
        _check_limits(count, depth)
        for node in nodes:
            for attribute in node.attribute[:]:
                if attribute.HasField("g"):
                    count += self.check_size(attribute.g.node, depth + 1)
            if self._functions and (key := (_domain(node.domain), node.op_type, node.overload)) in self._functions:
                if key not in self._sizes:
                    self._sizes[key] = self.check_size(self._functions[key].node, depth + 1)
                count += self._sizes[key]
        _check_limits(count, depth)
        return count

    def weights(self, graph: onnx.GraphProto) -> dict[str, NDArray[Any]]:
        dense = {tensor.name: self._weights.dense(tensor) for tensor in graph.initializer}
        return dense | {tensor.values.name: self._weights.sparse(tensor) for tensor in graph.sparse_initializer}

    def graph(self, proto: onnx.GraphProto, versions: Opsets, weights: Mapping[str, NDArray[Any]]) -> Graph:
        return self._assemble(
            proto.node, tuple(map(Signature.of, proto.input)), tuple(map(Signature.of, proto.output)), weights, versions
        )

    def function(
        self,
        function: onnx.FunctionProto,
        call: onnx.NodeProto,
        versions: Opsets,
        defaults: Iterable[AttributeProto] = (),
    ) -> Graph:
        """The function's body with this call's attributes filled in, and the inputs it omits left out."""
        arguments = {given.name: given for given in (*defaults, *function.attribute_proto, *call.attribute)}
        given = [name for name, actual in zip(function.input, call.input, strict=False) if actual]
        body = onnx.GraphProto(node=function.node)
        _bind(body, arguments, set(function.input) - set(given))
        inputs, outputs = (tuple(Signature(name, None, None) for name in names) for names in (given, function.output))
        graph = self._assemble(body.node, inputs, outputs, {}, {**versions, **opsets(function.opset_import)})
        if graph.captures:
            raise InputError(f"Function {function.name!r} reads {graph.captures[0]!r}, which nothing in it produces.")
        return graph

    def node(self, proto: onnx.NodeProto, number: int, versions: Opsets) -> Node:
        op, domain, inputs, outputs = proto.op_type, _domain(proto.domain), (*proto.input[:],), (*proto.output[:],)
        name = proto.name or f"{op}#{number}"
        attributes, bodies = {}, {}
        for attribute in proto.attribute[:]:  # Iterating over the field itself ends in an exception, which is slow.
            if attribute.type == AttributeProto.GRAPH:
                bodies[attribute.name] = self.graph(attribute.g, versions, self.weights(attribute.g))
            else:
                attributes[attribute.name] = self._attribute(attribute)
        if self._functions and (function := self._functions.get((domain, op, proto.overload))):
            bodies = {"function": self.function(function, proto, versions)}
        if op == "Constant" and not domain:
            if len(attributes) != 1 or len(outputs) != 1:
                raise InputError(f"Constant {name!r} must have exactly one value and one output.")
            ((key, value),) = attributes.items()
            kind, dtype = _CONSTANTS.get(key, (None, None))
            if proto.attribute[-1].type != kind:
                raise InputError(f"Constant {name!r} has no value of a kind that ONNX defines, only {key!r}.")
            attributes = {"value": np.asarray(value, dtype)}
        _check_text(name, domain, op, *inputs, *outputs, *attributes, *bodies)
        reads = dict.fromkeys(filter(None, inputs))
        for body in bodies.values():
            reads.update(dict.fromkeys(body.captures))
        version = versions.get(domain, 1)
        return Node(number, name, op, domain, version, inputs, outputs, attributes, proto, bodies, (*reads,))

    def _assemble(
        self,
        protos: Sequence[onnx.NodeProto],
        inputs: tuple[Signature, ...],
        outputs: tuple[Signature, ...],
        weights: Mapping[str, NDArray[Any]],
        versions: Opsets,
    ) -> Graph:
        first, self._count, self._depth = self._count, self._count + len(protos), self._depth + 1
        _check_limits(self._count, self._depth)
        _check_text(*weights, *(each.name for each in (*inputs, *outputs)))
        _check_text(*(dim for each in (*inputs, *outputs) for dim in each.shape or ()))
        nodes = order.sort([self.node(proto, first + i, versions) for i, proto in enumerate(protos)])
        self._depth -= 1

        for node in order.static_nodes(nodes, weights):
            node.static = True
        sizing = order.sizing_inputs(nodes)
        for node, operands in sizing.items():
            node.sizing_inputs, node.sizing = operands, 0 in operands
        defined = {*weights, *(value.name for value in inputs)}.union(*[node.outputs for node in nodes])
        read = chain(*[node.reads for node in nodes], (value.name for value in outputs))
        captures = tuple(dict.fromkeys(filterfalse(defined.__contains__, read)))
        exact = frozenset(node.inputs[i] for node, operands in sizing.items() for i in operands)
        return Graph(tuple(nodes), inputs, outputs, weights, captures, exact)

    def _attribute(self, attribute: AttributeProto) -> Any:
        match attribute.type:
            case AttributeProto.TENSOR:
                if math.prod(attribute.t.dims[:]) <= _FEW and not attribute.t.external_data:
                    if (key := attribute.t.SerializeToString()) not in self._small:
                        self._small[key] = self._weights.dense(attribute.t)
                    return self._small[key].view()  # A constant is known by its array's identity.
                array = self._weights.dense(attribute.t)
                if attribute.t.data_location == onnx.TensorProto.EXTERNAL and array.size == 1:
                    # ConstantOfShape's value: onnxruntime is handed this proto, and no folder to look in.
                    attribute.t.CopyFrom(numpy_helper.from_array(array, attribute.t.name))
                return array
            case AttributeProto.SPARSE_TENSOR:
                return self._weights.sparse(attribute.sparse_tensor)
            case AttributeProto.STRING:
                return attribute.s.decode(errors="replace")
            case AttributeProto.STRINGS:
                return tuple(item.decode(errors="replace") for item in attribute.strings)
        value = helper.get_attribute_value(attribute)
        return tuple(value) if isinstance(value, list) else value


def _check_limits(count: int, depth: int) -> None:
    if depth > MAX_NESTING:
        raise InputError(f"Subgraphs and functions nest more than {MAX_NESTING} deep. Does a function call itself?")
    if count > MAX_NODES:
        raise InputError(f"With its functions expanded the model has over {MAX_NODES:,} nodes, which is the limit.")


def _check_text(*names: object) -> None:
    """Protocol Buffers hands over a name that is not UTF-8 as bytes."""
    for name in names:
        if isinstance(name, bytes):
            raise ValueError(f"the name {name.decode(errors='replace')[:80]!r} is not UTF-8")


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


def _bind(graph: onnx.GraphProto, arguments: Mapping[str, AttributeProto], omitted: set[str]) -> None:
    """Puts a call's attributes in place of the references to them, at every depth."""
    for node in graph.node:
        node.input[:] = ["" if name in omitted else name for name in node.input]
        for attribute in list(node.attribute):
            if not attribute.ref_attr_name:
                if attribute.type == AttributeProto.GRAPH:
                    _bind(attribute.g, arguments, omitted)
            elif argument := arguments.get(attribute.ref_attr_name):
                name = attribute.name
                attribute.CopyFrom(argument)
                attribute.name = name
            else:
                node.attribute.remove(attribute)
