"""The second model does something else here. A difference is told only if undoing it makes the results agree."""

from collections import Counter
from contextlib import suppress
from dataclasses import replace

import onnx

from onnxscope import text
from onnxscope.analysis.causes.case import Case, Words
from onnxscope.errors import NodeError
from onnxscope.model import Node, make_node
from onnxscope.tensors import Difference, Precision, difference, is_float, to_host

_MOST_TRIED = 24
_GAIN = 2
"""A cure cuts the error by so much. Almost any change may bring one that is just past tolerance back within it."""


def explain(case: Case) -> Words | None:
    # A quantised node's tolerance has room for a real fault.
    matters = not case.gap.within(case.record.tolerance) or (case.effect and case.record.precision is Precision.COARSE)
    if not (matters and case.twin):
        return None
    twin, stretch = case.twin
    mine = [case.node, *case.hidden()]
    spare = Counter(node.kind for node in stretch.nodes if not node.static) - Counter(node.kind for node in mine)
    if any(node.op.endswith("Integer") for node in stretch.nodes):  # These take no bias.
        spare -= Counter("Add" for own in mine if own.kind in ("Conv", "Gemm") and own.inputs[2:])
    outcome = f"so the result is {_how(case)}"
    for node in [node for node in stretch.nodes if not node.static][:_MOST_TRIED]:
        data = next((name for name in node.inputs if name and name not in twin.inner.model.graph.constants), "")
        odd = node.kind in spare and node.kind != "Cast" and not node.is_quantised and len(node.outputs) == 1
        if odd and data and cures(case, node, _in_place_of(node, data)):
            return Words(f"has an extra node in model B, {node}, {outcome}.", f"Without {node.name} they agree.", "b")
        for own in (own for own in mine if odd and _could_replace(own, node)):
            like = replace(own, id=node.id, inputs=node.inputs, reads=node.reads, outputs=node.outputs)
            if cures(case, node, like):
                cause = f"differs in model B, which has {node} in place of {own}, {outcome}."
                return Words(cause, f"With model A's {own.op} they agree.", "b")
        for own in (own for own in mine if _in_float(own) == _in_float(node) and not own.bodies):
            like = _with_attributes(node, own)
            changes = _changes(like, node)
            if changes and cures(case, node, like):
                cause = f"differs in model B, whose {node} has {' and '.join(changes)}, {outcome}."
                return Words(cause, f"With model A's {'attributes' if changes[1:] else 'attribute'} they agree.", "b")
    given = dict(zip(twin.matching.operands(case.node), case.a_inputs, strict=True))
    for own in mine[1:]:
        if own.outputs[0] in given and own.inputs[0] in given and all(node.kind != own.kind for node in stretch.nodes):
            bypassed = [given[own.inputs[0] if name == own.outputs[0] else name] for name in case.node.inputs]
            with suppress(NodeError):
                if case.a.call and _closes(case, difference(case.actual, case.a.call.run(bypassed)[0][case.output])):
                    return Words(
                        f"reads {own}, which model B lacks, {outcome}.", f"Without {own.name} they agree.", "b"
                    )
    return None


def cures(case: Case, old: Node, new: Node) -> bool:
    """Whether the results agree with `new` in place of `old` in model B."""
    assert case.twin
    twin, stretch = case.twin
    changed = replace(stretch, nodes=tuple(new if node is old else node for node in stretch.nodes))
    try:
        result = twin.supply(case.node, case.b_inputs, changed)[0][case.output]
    except NodeError:
        return False
    gap = difference(case.expected, result)
    return _closes(case, gap) and not (case.gap.part and case.differ(case.expected, to_host(result)))


def described(case: Case) -> str:
    """What a second model runs for the node, for a difference that no single change accounts for."""
    if not case.twin:
        return ""
    _, stretch = case.twin
    theirs = [node for node in stretch.nodes if not node.static]
    weights = [name for name, array in stretch.weights.items() if is_float(array.dtype)]
    with_weights = f", with the weights {text.some(weights)}" if weights else ""
    return f" Model B runs {text.some(map(str, theirs), 5) or 'no node'} for it{with_weights}."


def _closes(case: Case, left: Difference) -> bool:
    """Whether a change that leaves this accounts for the case's error."""
    gained = case.gap.part or case.gap.nonfinite or left.error * _GAIN < case.gap.error
    return left.within(case.record.tolerance) and bool(gained)


def _how(case: Case) -> str:
    return case.gap.incomparable or f"off by {case.gap}"


def _in_place_of(node: Node, source: str) -> Node:
    return replace(make_node("Identity", 1, 13), inputs=(source,), reads=(source,), outputs=node.outputs)


def _could_replace(own: Node, node: Node) -> bool:
    return len(own.inputs) == len(node.inputs) and len(own.outputs) == 1 and not own.bodies


def _in_float(node: Node) -> str:
    return node.op.removeprefix("QLinear").removesuffix("Integer")


def _with_attributes(node: Node, own: Node) -> Node:
    """It keeps those that only a quantised operator has."""
    kept = [each for each in node.proto.attribute if each.name in {"opset", "channels_last"} - own.attributes.keys()]
    attributes = {**own.attributes, **{each.name: node.attributes[each.name] for each in kept}}
    return replace(node, attributes=attributes, proto=onnx.NodeProto(attribute=[*own.proto.attribute, *kept]))


def _changes(mine: Node, theirs: Node) -> list[str]:
    def shown(node: Node, name: str) -> str:
        value = node.attributes.get(name, "its default")
        return (
            text.number(value) if isinstance(value, float) else str(list(value) if isinstance(value, tuple) else value)
        )

    names = dict.fromkeys(name for node in (mine, theirs) for name in node.attributes if shown(node, name) != "NOTSET")
    changed = (name for name in names if repr(mine.attributes.get(name)) != repr(theirs.attributes.get(name)))
    return [f"{name}={shown(theirs, name)} for {shown(mine, name)}" for name in changed]
