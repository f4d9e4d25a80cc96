"""Cuts a node, or a stretch of nodes, out of a run, as a model of its own with the values that it met."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any

import numpy as np
import onnx
from onnx import helper

from onnxscope import text
from onnxscope.analysis.half.convert import rewrite
from onnxscope.backends.cpu import single
from onnxscope.debugger import Stepper
from onnxscope.errors import InputError
from onnxscope.lanes.history import Slot
from onnxscope.lanes.lane import Lane
from onnxscope.model import Graph, Model, Node, Signature
from onnxscope.tensors import to_host


@dataclass(frozen=True)
class Case:
    nodes: tuple[Node, ...]
    proto: onnx.ModelProto
    inputs: Mapping[str, Any]
    outputs: Mapping[str, Any]
    """Both in the order of the model's."""


class Form(Enum):
    """How a part of a model is written. Some faults of a runtime show in only one of these."""

    PLAIN = auto()
    FOLDED = auto()
    """What was computed from shapes and constants is a constant, as a runtime that knows the shapes makes it."""
    DYNAMIC = auto()
    """No size is declared."""
    NESTED = auto()
    """Folded, and inside an If."""


def extract(
    lane: Lane, first: Node, last: Node | None = None, visit: int = 0, progress: Callable[[str], None] = lambda _: None
) -> Case:
    """The nodes from `first` to `last` in running order, with the values that `lane` gives them. It stays as it is.

    `visit` chooses among the times that nodes in a Loop run, counting from 0.
    """
    last = last or first
    graph = next(graph for graph in lane.model.graphs if first in graph.nodes)
    if last not in graph.nodes:
        raise InputError(f"{first} and {last} are not in the same graph. Choose the Loop, If or call that holds one.")
    start, end = sorted(map(graph.nodes.index, (first, last)))
    # Constants become weights, wherever in the graph they stand.
    nodes = tuple(node for node in graph.nodes[start : end + 1] if not node.is_constant) or (last,)
    return cut(lane, nodes, visit, Form.PLAIN, progress)


def of_finding(
    stepper: Stepper, nodes: Collection[Node], step: int, progress: Callable[[str], None], lane: Lane | None = None
) -> Case:
    """Those of `nodes` that share the graph of the step, as they ran there in `lane`, by default lane A."""
    records = stepper.records
    graph = next(graph for graph in stepper.model.graphs if records[step].node in graph.nodes)
    lane = lane or stepper.lanes["a"]
    visit = sum(each.node is records[step].node and each.frame in lane.frames.span for each in records[:step])
    return cut(lane, [node for node in graph.nodes if node in nodes], visit, Form.FOLDED, progress)


def cut(lane: Lane, nodes: Sequence[Node], visit: int, form: Form, progress: Callable[[str], None]) -> Case:
    """Any nodes of one graph, in running order. Its outputs are the results that other nodes read, or none does."""
    graph = next(graph for graph in lane.model.graphs if nodes[0] in graph.nodes)
    inside, results = set(nodes), {value.name for value in graph.outputs}
    made = dict.fromkeys(name for node in nodes for name in node.outputs if name)
    read = [name for name in dict.fromkeys(name for node in nodes for name in node.reads) if name not in made]
    leaving = [name for name in made if name in results or not inside.issuperset(graph.consumers.get(name, [None]))]
    values, constant = _capture(lane.fork((), lane), nodes, {*read, *leaving}, visit, progress)
    if form in (Form.FOLDED, Form.NESTED):
        fixed = (node.inputs[position] for node in nodes for position in lane.model.fixed[node])
        constant.update(name for name in fixed if isinstance(values.get(name), np.ndarray))

    weights = {name: values[name] for name in read if name in constant}
    inputs = {name: values[name] for name in read if name not in constant}
    outputs = {name: values[name] for name in leaving}
    declared = [
        [_declare(name, value, form is not Form.DYNAMIC) for name, value in side.items()] for side in (inputs, outputs)
    ]
    versions = {"": onnx.defs.onnx_opset_version()}
    versions |= {entry.domain: entry.version for entry in lane.model.skeleton.opset_import if not entry.domain}
    versions |= {node.domain: node.opset for node in nodes if "function" not in node.bodies}
    skeleton = helper.make_model(
        helper.make_graph([], nodes[0].name, declared[0], declared[1]),
        opset_imports=[helper.make_opsetid(*entry) for entry in versions.items()],
        ir_version=lane.model.skeleton.ir_version,
        producer_name="onnxscope",
    )
    takes, gives = (tuple(map(Signature.of, side)) for side in declared)
    part = Graph(tuple(nodes), takes, gives, weights, (), frozenset())
    case = Case(tuple(nodes), rewrite(Model(lane.model.name, None, part, skeleton), {}), inputs, outputs)
    return _nested(case) if form is Form.NESTED else case


def _nested(case: Case) -> Case:
    graph, condition = case.proto.graph, "onnxscope/condition"
    body = helper.make_graph(graph.node, "body", [], graph.output)
    for info in graph.output:
        info.name += "/result"
    results = [info.name for info in graph.output]
    del graph.node[:]
    graph.node.append(helper.make_node("If", [condition], results, "If", then_branch=body, else_branch=body))
    graph.input.append(single.declare(condition, np.array(True)))
    outputs = dict(zip(results, case.outputs.values(), strict=True))
    return replace(case, inputs={**case.inputs, condition: np.array(True)}, outputs=outputs)


def _capture(
    lane: Lane, nodes: Sequence[Node], names: set[str], visit: int, progress: Callable[[str], None]
) -> tuple[dict[str, Any], set[str]]:
    """Runs no further than it must. Returns the named values, and which of them are weights or constants."""
    values: dict[str, Any] = {}
    constant: set[str] = set()
    inside, visits = set(nodes), 0
    lane.start()
    try:
        while task := lane.pending:
            lane.execute()
            if task.node in inside and visits == visit:
                slots: dict[str, Slot | None] = dict(zip(task.node.outputs, task.outputs, strict=True))
                for name in task.node.reads:
                    binding = lane.find(name, lane.done, task.stack)
                    slots[name] = binding.slot if binding else None
                slots |= zip(task.node.inputs, task.inputs, strict=False)
                for name, slot in slots.items():
                    if slot and name in names:
                        stored = slot.constant is not None
                        values[name] = slot.constant if stored else to_host(lane.history.value(slot))
                        constant.update([name] * stored)
            visits += task.node is nodes[-1]
            if visits > visit:
                return values, constant
            progress("Running")
            lane.advance()
    finally:
        lane.stop()
    if visits:
        raise InputError(f"{nodes[-1]} runs {text.count(visits, 'time')}, so it has no iteration {visit}.")
    raise InputError(f"{nodes[-1]} does not run on these inputs.")


def _declare(name: str, value: Any, sized: bool) -> onnx.ValueInfoProto:
    if not (info := single.declare(name, value, sized=sized)).HasField("type"):
        raise InputError(f"{name!r} is a map, or an empty sequence or optional. Choose a range that has it inside.")
    return info
