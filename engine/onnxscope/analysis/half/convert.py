"""Writes a loaded model out again, with the planned inputs and results in float16 and Casts where the types meet."""

from collections import ChainMap
from collections.abc import Collection, Iterable, Mapping, MutableMapping
from dataclasses import dataclass, field
from types import MappingProxyType

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from onnxscope.analysis.half.plan import Halved, Halving, plan
from onnxscope.errors import InputError
from onnxscope.model import Graph, Model, ModelSource, Node, load
from onnxscope.tensors import Array

Clamps = Mapping[str, float]
"""For a constant, or the result of a ConstantOfShape, the largest magnitude that it may have."""

_NO_CLAMPS: Clamps = MappingProxyType({})
_SETTING = 16
"""An input with a default of up to this many elements stays an input. A larger one is a weight, listed by habit."""


def to_half(model: ModelSource, keep: Collection[int] = (), clamp: Clamps = _NO_CLAMPS) -> onnx.ModelProto:
    """The nodes whose ids are in `keep` stay in float32. A model with external data is given by its path."""
    loaded = load(model)
    if unknown := clamp.keys() - {name for name, _ in constants(loaded)}:
        raise InputError(f"{loaded.name} has no float32 constant {min(unknown)!r} to clamp.")
    return rewrite(loaded, {node: halved for node, halved in plan(loaded).items() if node.id not in keep}, clamp)


def rewrite(model: Model, halves: Halving, clamp: Clamps = _NO_CLAMPS) -> onnx.ModelProto:
    """A self-contained model: its nodes sorted and named apart, its functions inlined and its weights within it.

    Every graph, a Loop's body too, keeps the types of its inputs and outputs, and every tensor its name.
    """
    result = onnx.ModelProto()
    result.CopyFrom(model.skeleton)
    result.ClearField("functions")
    imported = {entry.domain for entry in result.opset_import}
    needed = {node.domain: node.opset for node in model.nodes.values() if node.domain not in imported}
    result.opset_import.extend(helper.make_opsetid(*entry) for entry in needed.items() if entry[0])
    inputs = {
        value.name
        for value in model.graph.inputs
        if value.name not in model.graph.weights or model.graph.weights[value.name].size <= _SETTING
    }
    declared = [info for info in model.skeleton.graph.input if info.name in inputs]
    result.graph.ClearField("input")
    result.graph.input.extend(declared)
    result.graph.name = result.graph.name or "model"
    _Writer(model, halves, clamp).graph(model.graph, result.graph, {})
    return result


def constants(model: Model) -> Iterable[tuple[str, Array]]:
    """The float32 weights, constants and fill values, at every depth."""
    for graph in model.graphs:
        fills = {node.outputs[0]: fill(node) for node in graph.nodes if node.kind == "ConstantOfShape"}
        yield from ((name, array) for name, array in {**graph.constants, **fills}.items() if array.dtype == np.float32)


def fill(node: Node) -> Array:
    return np.asarray(node.attributes.get("value", np.zeros(1, np.float32)))


def clamped(array: Array, bound: float | None) -> Array:
    if bound is None or array.dtype != np.float32:
        return array
    return np.asarray(np.clip(array, -abs(bound), abs(bound)), np.float32)


@dataclass(eq=False)
class _Tensor:
    name: str
    half: bool = False
    array: Array | None = None
    """For a constant, which is stored only once its readers have shown which types they need."""
    holder: onnx.NodeProto | None = None
    """Its Constant node, if it has one."""
    exact: bool = False
    half_readers: list[tuple[onnx.NodeProto, int]] = field(default_factory=list)


@dataclass(frozen=True)
class _Target:
    """A graph that is being written."""

    proto: onnx.GraphProto
    casts: dict[_Tensor, str] = field(default_factory=dict)
    constants: list[_Tensor] = field(default_factory=list)


_Scope = MutableMapping[str, _Tensor]


class Names:
    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = dict.fromkeys(taken, 0)

    def fresh(self, wish: str) -> str:
        name = wish
        while name in self._taken:
            self._taken[wish] += 1
            name = f"{wish}_{self._taken[wish]}"
        self._taken[name] = 0
        return name


class _Writer:
    def __init__(self, model: Model, halves: Halving, clamp: Clamps) -> None:
        self._halves = halves
        self._clamp = clamp
        self._nodes = Names()
        self._tensors = Names(
            name
            for graph in model.graphs
            for name in (*graph.producers, *graph.weights, *(value.name for value in graph.inputs))
        )

    def graph(self, graph: Graph, proto: onnx.GraphProto, outer: _Scope, prefix: str = "") -> None:
        """Fills `proto`, which has its inputs and outputs already. `prefix` keeps an inlined function's names apart."""
        for part in ("node", "initializer", "sparse_initializer"):
            proto.ClearField(part)
        target, scope = _Target(proto), ChainMap({}, outer)
        for name, array in graph.weights.items():
            scope[name] = _Tensor(self._name(name, prefix), array=clamped(array, self._clamp.get(name)))
            target.constants.append(scope[name])
        for info in proto.input:
            name = info.name
            if name in graph.weights:
                scope[name].exact = True
            scope[name] = _Tensor(scope[name].name if name in graph.weights else self._name(name, prefix))
            info.name = scope[name].name
        results = {value.name for value in graph.outputs}
        self._body(graph, target, scope, prefix, {} if prefix else {name: name for name in results}, results)
        for info in proto.output:
            tensor = scope[info.name]
            tensor.exact = True
            info.name = self._cast(target, tensor, info.name if info.name in scope.maps[0] and not prefix else "")
        for tensor in target.constants:
            self._store(proto, tensor)
        halves = {tensor.name for tensor in scope.maps[0].values() if tensor.half}
        for info in proto.value_info:
            if info.name in halves:
                info.type.tensor_type.elem_type = TensorProto.FLOAT16

    def _body(
        self, graph: Graph, target: _Target, scope: _Scope, prefix: str, names: Mapping[str, str], results: set[str]
    ) -> None:
        """`names` are fixed from outside. Those of `results` are left free for the Casts back to float32."""
        for node in graph.nodes:
            if body := node.bodies.get("function"):
                passed = zip(body.inputs, filter(None, node.inputs), strict=False)
                inner = {value.name: scope[name] for value, name in passed}
                pairs = [(value.name, name) for value, name in zip(body.outputs, node.outputs, strict=False) if name]
                outside = {own: names.get(name) or self._name(name, prefix) for own, name in pairs}
                leaving = {own for own, name in pairs if name in results}
                self._body(body, target, inner, f"{prefix}{node.name}/", outside, leaving)
                scope.update((name, inner[own]) for own, name in pairs)
                continue
            halved = self._halves.get(node, Halved())
            proto = self._node(node, halved, target, scope, prefix)
            for position, name in enumerate(node.outputs):
                if name:
                    half, own = position in halved.outputs, names.get(name) or self._name(name, prefix)
                    scope[name] = _Tensor(self._tensors.fresh(f"{own}_fp16") if half and name in results else own, half)
                proto.output.append(name and scope[name].name)
            if node.is_constant:
                tensor = scope[node.outputs[0]]
                tensor.array, tensor.holder = clamped(node.attributes["value"], self._clamp.get(node.outputs[0])), proto
                target.constants.append(tensor)

    def _node(self, node: Node, halved: Halved, target: _Target, scope: _Scope, prefix: str) -> onnx.NodeProto:
        inputs = [name and self._read(target, scope[name], i in halved.inputs) for i, name in enumerate(node.inputs)]
        name = self._nodes.fresh(prefix + node.name)
        proto: onnx.NodeProto = target.proto.node.add(name=name, op_type=node.op, domain=node.domain, input=inputs)
        for position in halved.inputs:
            scope[node.inputs[position]].half_readers.append((proto, position))
        if node.kind == "ConstantOfShape":
            value = _stored(clamped(fill(node), self._clamp.get(node.outputs[0])), bool(halved.outputs))
            proto.attribute.append(helper.make_attribute("value", value))
        elif not node.is_constant:
            proto.attribute.extend(node.proto.attribute)
        for attribute in proto.attribute:
            if attribute.name in node.bodies:
                self.graph(node.bodies[attribute.name], attribute.g, scope, prefix)
            elif (node.kind, attribute.name) == ("Cast", "to") and halved.outputs:
                attribute.i = TensorProto.FLOAT16
            elif attribute.t.data_location == TensorProto.EXTERNAL:
                attribute.t.CopyFrom(numpy_helper.from_array(node.attributes[attribute.name]))
        return proto

    def _read(self, target: _Target, tensor: _Tensor, half: bool) -> str:
        tensor.exact |= not half
        if tensor.array is not None or tensor.half == half:
            return tensor.name
        if tensor not in target.casts:
            target.casts[tensor] = self._convert(target, tensor, "")
        return target.casts[tensor]

    def _cast(self, target: _Target, tensor: _Tensor, name: str) -> str:
        """A graph's output in its declared type, under `name` if there is one."""
        if not name or (tensor.name == name and not tensor.half):
            return self._read(target, tensor, False)
        if not any(name in node.output for node in reversed(target.proto.node)):
            self._convert(target, tensor, name)
        return name

    def _convert(self, target: _Target, tensor: _Tensor, name: str) -> str:
        if name and not tensor.half:  # A function has handed back its own argument.
            target.proto.node.append(helper.make_node("Identity", [tensor.name], [name], self._nodes.fresh(name)))
            return name
        suffix, to = ("fp32", TensorProto.FLOAT) if tensor.half else ("fp16", TensorProto.FLOAT16)
        name = name or self._tensors.fresh(f"{tensor.name}_{suffix}")
        cast = helper.make_node("Cast", [tensor.name], [name], self._nodes.fresh(f"{name}/Cast"), to=to)
        target.proto.node.append(cast)
        return name

    def _store(self, proto: onnx.GraphProto, tensor: _Tensor) -> None:
        """A constant that is read in both types is stored in both, so that kept nodes get all of its digits."""
        assert tensor.array is not None
        tensor.half = bool(tensor.half_readers) and not tensor.exact
        if tensor.holder:
            tensor.holder.attribute.append(helper.make_attribute("value", _stored(tensor.array, tensor.half)))
        else:
            proto.initializer.add().CopyFrom(_stored(tensor.array, tensor.half, tensor.name))
        if tensor.half_readers and tensor.exact:
            twin = self._tensors.fresh(f"{tensor.name}_fp16")
            proto.initializer.add().CopyFrom(_stored(tensor.array, True, twin))
            for reader, position in tensor.half_readers:
                reader.input[position] = twin

    def _name(self, name: str, prefix: str) -> str:
        return self._tensors.fresh(prefix + name) if prefix else name


def _stored(array: Array, half: bool, name: str | None = None) -> TensorProto:
    with np.errstate(over="ignore"):
        return numpy_helper.from_array(array.astype(np.float16) if half else array, name)
