"""What the lane under test runs, overrides and all, as a model of its own."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from onnxscope.analysis.half.convert import rewrite
from onnxscope.analysis.half.plan import plan
from onnxscope.backends.cpu.runtime import defining_opset
from onnxscope.debugger import Stepper
from onnxscope.errors import InputError
from onnxscope.lanes.overrides import Way
from onnxscope.lanes.twin.backend import TwinBackend
from onnxscope.lanes.twin.codec import Codec
from onnxscope.lanes.twin.stretch import cut
from onnxscope.model import Graph, Node, load
from onnxscope.tensors import Array, Precision

_PREFIX = "model A/"


def tried_model(stepper: Stepper) -> onnx.ModelProto:
    """A half-precision lane gives a float16 model with the chosen nodes in float32, and a second model gets A's nodes.

    Edited tensors and shaders are no part of a model.
    """
    changed = [lane for lane in stepper.lanes.values() if any(w.owner or w.node is not n for n, w in lane.ways.items())]
    if not changed:
        raise InputError("There is nothing to write yet. Try a node in fp32, as in lane A or with another attribute.")
    lane = changed[-1]
    if isinstance(lane.backend, TwinBackend):
        return _Splice(lane.backend, lane.ways).model()
    model = replace(stepper.model, graph=_with(stepper.model.graph, lane.ways))
    if lane.backend.precision is not Precision.FP16:
        if all(way.node is node for node, way in lane.ways.items()):
            raise InputError(f"A model cannot say which of its nodes {lane.name} is to leave to another backend.")
        return rewrite(model, {})
    kept = {node.id for node, way in lane.ways.items() if way.owner}
    return rewrite(model, {node: halved for node, halved in plan(model).items() if node.id not in kept})


def _with(graph: Graph, ways: Mapping[Node, Way]) -> Graph:
    def changed(node: Node) -> Node:
        bodies = {name: _with(body, ways) for name, body in node.bodies.items()}
        return replace(node, bodies=bodies) if bodies else ways[node].node if node in ways else node

    return replace(graph, nodes=tuple(map(changed, graph.nodes)))


class _Splice:
    """Puts nodes of model A, with their weights, in the place of model B's, and converts at the joints."""

    def __init__(self, twin: TwinBackend, ways: Mapping[Node, Way]) -> None:
        self._twin, self._ways, self._graph = twin, ways, twin.model.graph
        self._proto = twin.inner.model.proto()
        self._opsets = {entry.domain: entry.version for entry in self._proto.opset_import}
        self._added: set[str] = set()

    def model(self) -> onnx.ModelProto:
        names = (name for node in self._graph.nodes if self._chosen(node) for name in node.outputs)
        made = {form.tensor: (name, form.codec) for name in names for form in self._twin.forms(name)}
        for node in self._proto.graph.node:
            node.output[:] = [f"{name}/replaced" if name in made else name for name in node.output]
        for theirs, (name, codec) in made.items():
            self._convert(codec, self._need(name), theirs, encode=True)
        whole = load(self._proto)
        inputs, outputs = ([value.name for value in side] for side in (whole.graph.inputs, whole.graph.outputs))
        used = cut(whole.graph, outputs, inputs)
        return rewrite(replace(whole, graph=replace(whole.graph, nodes=used.nodes, weights=used.weights)), {})

    def _chosen(self, node: Node) -> bool:
        return node in self._ways and self._ways[node].owner is not None

    def _need(self, name: str) -> str:
        """The name, in the new model, of a tensor of A's in A's type."""
        own, node = _PREFIX + name, self._graph.producers.get(name)
        if name in self._added or not name:
            return name and own
        if name in self._graph.constants:
            self._weight(own, self._graph.constants[name])
        elif (forms := self._twin.forms(name)) and not (node and self._chosen(node)):
            self._convert(forms[0].codec, forms[0].tensor, own, encode=False)
        elif node:
            self._copy(self._ways[node].node if node in self._ways else node)
        else:
            raise InputError(f"Model B lacks the input {name!r}, which the chosen nodes read.")
        self._added.add(name)
        return own

    def _copy(self, node: Node) -> None:
        opset = self._opsets.get(node.domain, 0)
        if node.bodies or not opset or defining_opset(replace(node, opset=opset)) != defining_opset(node):
            why = "it has a body" if node.bodies else f"that has opset {opset}, and model A {node.opset}"
            raise InputError(f"{node} cannot be put into model B: {why}.")
        inputs, outputs = [*map(self._need, node.inputs)], [name and _PREFIX + name for name in node.outputs]
        proto = self._proto.graph.node.add(name=node.name, op_type=node.op, domain=node.domain)
        proto.MergeFrom(onnx.NodeProto(input=inputs, output=outputs, attribute=node.proto.attribute))
        self._added.update(node.outputs)

    def _convert(self, codec: Codec | None, source: str, target: str, *, encode: bool) -> None:
        op, inputs = "Identity", [source]
        attributes: dict[str, Any] = {}
        if codec and codec.scale is not None:
            zero = np.zeros(codec.scale.shape, codec.stored) if codec.zero is None else codec.zero
            op = "QuantizeLinear" if encode else "DequantizeLinear"
            attributes = {"axis": codec.axis} if zero.size > 1 else {}
            inputs += self._weight(f"{target}/scale", codec.scale), self._weight(f"{target}/zero", zero)
        elif codec and codec.stored != codec.shown:
            op, attributes = "Cast", {"to": helper.np_dtype_to_tensor_dtype(codec.stored if encode else codec.shown)}
        self._proto.graph.node.append(helper.make_node(op, inputs, [target], f"{target}/{op}", **attributes))

    def _weight(self, name: str, array: Array) -> str:
        self._proto.graph.initializer.append(numpy_helper.from_array(array, name))
        return name
