"""The ways to change how nodes run. Each returns the motion that recomputes what follows."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from onnx import AttributeProto, defs, helper

from onnxscope import text
from onnxscope.backends import Placement
from onnxscope.debugger.records import LaneName
from onnxscope.debugger.run import Motion
from onnxscope.debugger.stepper import Stepper
from onnxscope.errors import InputError
from onnxscope.lanes.flow import Task
from onnxscope.lanes.history import Call
from onnxscope.lanes.overrides import Altered, Override, Way
from onnxscope.lanes.spec import CPU, GPU
from onnxscope.model import Node
from onnxscope.model.reader import with_attributes
from onnxscope.tensors import Precision, Value

Trial = Callable[[Stepper, str, Iterable[Node]], Motion]
"""Takes the name of a node or a scope, and its nodes."""

_KINDS: dict[int, tuple[type, bool, str]] = {
    AttributeProto.INT: (int, False, "a whole number"),
    AttributeProto.INTS: (int, True, "whole numbers, such as 1, 1, 0, 0"),
    AttributeProto.FLOAT: (float, False, "a number, such as 1e-5"),
    AttributeProto.FLOATS: (float, True, "numbers, such as 1, 1, 2.5"),
    AttributeProto.STRING: (str, False, "a word"),
    AttributeProto.STRINGS: (str, True, "words"),
}
"""The attributes that can be typed: the type of a value, whether there are several, and how to ask for them."""


def in_fp32(stepper: Stepper, name: str, nodes: Iterable[Node]) -> Motion:
    """With the file's weights, in the lane of lower precision: on our GPU if that is where the lane runs."""
    lowered = [key for key, lane in stepper.lanes.items() if lane.matching or lane.backend.precision != Precision.FP32]
    if not lowered:
        raise InputError("No lane lowers the model's precision. Choose one that does, such as gpu-fp16.")
    stepper.require_reruns(lane := lowered[-1])
    owner = stepper.spare(GPU if stepper.lanes[lane].can.needs_opengl else CPU)
    return stepper.override(Override(lane, name, _within(nodes), "in fp32", owner, wide=True))


def as_in_a(stepper: Stepper, name: str, nodes: Iterable[Node]) -> Motion:
    """Lane B hands them to lane A's backend, as a blame trial does."""
    for lane in ("b", "a"):
        stepper.require_reruns(lane)
    return stepper.override(Override("b", name, _within(nodes), "as in lane A", stepper.lanes["a"]))


def attribute_kinds(node: Node) -> dict[str, int]:
    """Of those that it has or could have, and that can be typed."""
    known = defs.has(node.op, node.opset, node.domain)
    declared: Mapping[str, Any] = defs.get_schema(node.op, node.opset, node.domain).attributes if known else {}
    kinds = {each.name: each.type for each in node.proto.attribute} | {k: int(v.type) for k, v in declared.items()}
    return {name: kind for name, kind in kinds.items() if kind in _KINDS and not (node.bodies or node.is_constant)}


def parse_attribute(node: Node, name: str, typed: str) -> AttributeProto | None:
    """None, for the default, if nothing is typed."""
    if (kind := attribute_kinds(node).get(name)) is None:
        raise InputError(f"{node} has no attribute {name!r} that can be typed.")
    convert, several, wanted = _KINDS[kind]
    words = re.findall(r"""[^\s,\[\]()"']+""", typed) if several or convert is not str else [typed.strip(" \t'\"")]
    if not typed.strip():
        return None
    try:
        values: Any = [convert(word.replace("−", "-")) for word in words]
        if not several:
            (values,) = values
        return helper.make_attribute(name, values, attr_type=AttributeProto.AttributeType.ValueType(kind))
    except ValueError:
        raise InputError(f"{name} takes {wanted}, not {typed.strip()!r}.") from None


def with_attribute(stepper: Stepper, node: Node, lane: LaneName, name: str, typed: str) -> Motion:
    """A value on which the node fails is refused, if it has run, and nothing changes."""
    stepper.require_reruns(lane)
    own = stepper.lanes[lane]
    way = own.ways.get(node) or Way(node)
    if own.matching and not way.owner:
        raise InputError(f"Lane {lane.upper()} runs a second model's nodes. Change the attribute in lane A.")
    changes = {name: parse_attribute(node, name, typed)}
    if call := next(filter(None, (task.call for task in _tasks(stepper, node, lane))), None):
        call.backend.run(with_attributes(call.node, changes), _operands(stepper, call))
    description = f"with {name}={typed.strip()}" if changes[name] is not None else f"with the default {name}"
    return stepper.override(Override(lane, node.name, frozenset([node]), description, attributes=changes))


def with_shaders(stepper: Stepper, step: int, lane: LaneName, sources: Mapping[str, str]) -> Motion:
    """`sources` has new text for shaders that the step ran. If one does not compile, nothing changes."""
    record = stepper.records[step]
    ran, call = record.lanes.get(lane), getattr(stepper.tasks(step).get(lane), "call", None)
    if not (ran and call and ran.execution.placement is Placement.GPU and {*sources} <= {*ran.execution.shaders}):
        raise InputError(f"{record.node} did not run this shader in lane {lane.upper()}.")
    way = stepper.lanes[lane].ways.get(record.node) or Way(record.node)
    originals = {edited: original for original, edited in way.shaders.items()}
    shaders = {**way.shaders, **{originals.get(shown, shown): new for shown, new in sources.items()}}
    if all(original == edited for original, edited in shaders.items()):
        return revert_shaders(stepper, record.node)
    Altered((way.owner or stepper.lanes[lane]).backend, shaders=shaders).run(call.node, _operands(stepper, call))
    edited = sum(original != edited for original, edited in shaders.items())
    description = f"with {'an edited shader' if edited == 1 else text.count(edited, 'edited shader')}"
    return stepper.override(Override(lane, record.node.name, frozenset([record.node]), description, shaders=shaders))


def revert_shaders(stepper: Stepper, node: Node) -> Motion:
    edits = [each for each in stepper.overrides if each.shaders and node in each.nodes]
    return stepper.undo(*edits) if edits else iter(())


def _within(nodes: Iterable[Node]) -> frozenset[Node]:
    """With those of their bodies. A Constant belongs to the nodes that use it."""
    inner = (each for node in nodes for each in (node, *(n for body in node.bodies.values() for n in body.walk())))
    if not (found := frozenset(node for node in inner if not node.is_constant)):
        raise InputError("A Constant computes nothing. Choose the node that uses it.")
    return found


def _tasks(stepper: Stepper, node: Node, lane: LaneName) -> Iterable[Task]:
    steps = (stepper.tasks(record.index) for record in stepper.records if record.node is node)
    return (tasks[lane] for tasks in steps if lane in tasks)


def _operands(stepper: Stepper, call: Call) -> list[Value]:
    return [stepper.history.value(slot) for slot in call.inputs[: call.arity]]
