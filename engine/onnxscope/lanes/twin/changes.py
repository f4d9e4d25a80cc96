"""What a second model has added, removed, fused or changed, told at the nodes of model A."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from onnx import defs, helper

from onnxscope import text
from onnxscope.lanes.twin.backend import TwinBackend
from onnxscope.model import Graph, Node

Mark = Literal["same", "added", "changed", "fused", "removed"]


@dataclass(frozen=True)
class Change:
    mark: Mark
    words: str
    stretch: Graph | None = None
    """The part of model B that does the work of this node, and of the unmatched ones next to it."""


def changes(twin: TwinBackend) -> dict[Node, Change]:
    """For the main graph's nodes. Shape arithmetic that is not matched may be anywhere in model B, and has none."""
    graph, other = twin.model.graph, twin.inner.model.graph
    found: dict[Node, Change] = {}
    for node in graph.nodes:
        if stretch := twin.stretch(node):
            mine = [node]
            for each in mine:  # It grows as it is read.
                before = filter(None, map(graph.producers.get, each.reads))
                mine += [n for n in dict.fromkeys(before) if not (n.static or n in mine or n in twin.matching.nodes)]
            found = dict(_compared(mine[::-1], stretch, graph, other)) | found
    unused = Change("removed", "Nothing in model B stands for it.")
    return {node: found.get(node, unused) for node in graph.nodes if node in found or not node.static}


def attribute_changes(mine: Node, theirs: Node) -> list[str]:
    """An attribute that is written out at its default is no change."""

    def shown(node: Node, name: str) -> str:
        value = node.attributes.get(name, _default(node, name))
        if isinstance(value, tuple | np.ndarray):
            return str(np.asarray(value).tolist())
        return f"{value:.7g}" if isinstance(value, float) else str(value)

    pairs = {name: (shown(theirs, name), shown(mine, name)) for name in (*mine.attributes, *theirs.attributes)}
    return [f"{name}={new} for {old}" for name, (new, old) in pairs.items() if new != old]


def _default(node: Node, name: str) -> object:
    if defs.has(node.op, node.opset, node.domain):
        declared = defs.get_schema(node.op, node.opset, node.domain).attributes.get(name)
        if declared and declared.default_value.name:
            value = helper.get_attribute_value(declared.default_value)
            return value.decode() if isinstance(value, bytes) else value
    return "its default"


def _compared(mine: Sequence[Node], stretch: Graph, graph: Graph, other: Graph) -> Iterator[tuple[Node, Change]]:
    """`mine` ends with the matched node. Nodes of one operator are paired off from the end."""
    spare = [node for node in stretch.nodes if mine[-1].static or not node.static]
    paired: dict[Node, list[str]] = {}
    for node in reversed(mine):
        if theirs := next((each for each in reversed(spare) if each.kind == node.kind), None):
            spare.remove(theirs)
            paired[node] = [*attribute_changes(node, theirs), *_weight_changes(node, theirs, graph, other)]
    lost, extra = [node for node in mine if node not in paired], text.some((node.op for node in spare), 6)
    reweighted = any(paired.values())
    runs = text.some((node.op for node in stretch.nodes if not node.static), 6)
    for node in mine:
        if lost and mine[1:] and (spare or reweighted) and (node in lost or paired[node]):
            group = text.some((each.op for each in mine), 6)
            yield node, Change("fused", f"Model B runs {runs} in place of {group}.", stretch)
        elif node in lost and spare:
            yield node, Change("changed", f"Model B runs {extra} in its place.", stretch)
        elif node in lost:
            yield node, Change("removed", "Model B goes without it.", stretch)
        elif paired[node]:
            also = f" It adds {extra}." if spare and node is mine[-1] else ""
            yield node, Change("changed", f"In model B it has {text.some(paired[node])}.{also}", stretch)
        elif spare and not lost and node is mine[-1]:
            yield node, Change("added", f"Model B adds {extra} beside it.", stretch)
        else:
            yield node, Change("same", "Model B has the same node.", stretch)


def _weight_changes(mine: Node, theirs: Node, graph: Graph, other: Graph) -> Iterator[str]:
    if (count := sum(map(bool, theirs.inputs))) != sum(map(bool, mine.inputs)):
        yield text.count(count, "input")
    for name, given in zip(mine.inputs, theirs.inputs, strict=False):
        while (maker := other.producers.get(given)) and maker.op in ("Cast", "Identity", "DequantizeLinear"):
            given = maker.inputs[0]
        if (old := graph.constants.get(name)) is not None and (new := other.constants.get(given)) is not None:
            if old.dtype != new.dtype:
                yield f"{name} as {new.dtype}"
            elif not np.array_equal(old, new, equal_nan=old.dtype.kind == "f"):
                yield f"other values in {name}"
