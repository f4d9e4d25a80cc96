"""Decides which boxes stand for a model: constants folded in, and subgraphs and name scopes open or closed."""

import heapq
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto

import numpy as np

from onnxscope.model import Graph, Model, Node, Signature
from onnxscope.model.origins import path
from onnxscope.tensors import Array
from onnxscope_app.gui.arrays import Ints
from onnxscope_app.gui.panels.graph.layout.paths import both_ways


class Role(Enum):
    NODE = auto()
    SCOPE = auto()
    INPUT = auto()
    OUTPUT = auto()
    STUB = auto()


@dataclass(frozen=True)
class Folding:
    hide_static: bool = False
    closed: frozenset[str] = frozenset()
    """Name scopes drawn as one box."""
    opened: frozenset[int] = frozenset()
    """Ids of the nodes whose subgraphs are drawn."""


@dataclass(frozen=True, slots=True)
class Box:
    role: Role
    title: str
    nodes: tuple[Node, ...] = ()
    signature: Signature | None = None
    """Of an input or output."""
    constants: Mapping[str, Array] = field(default_factory=dict)
    body: str = ""
    """The name of the subgraph that it is in."""


@dataclass(frozen=True)
class Diagram:
    boxes: list[Box]
    """Sources before their targets."""
    links: Ints
    tensors: list[str]
    """What each link carries."""
    home: Ints
    """By node id, its box. For a node that is not drawn, the box that contains it or that it feeds."""


def scopes_of(name: str) -> list[str]:
    """Outermost first: `/a/b/Conv` is in `/a` and `/a/b`."""
    return [name[:end] for end, letter in enumerate(name) if letter == "/" and end]


def build(model: Model, folding: Folding) -> Diagram:
    builder = _Builder(folding, max(model.nodes, default=-1) + 1)
    graph = model.graph
    fed = [value for value in graph.inputs if value.name not in graph.weights]
    made = {value.name: builder.add(Box(Role.INPUT, value.name, signature=value), {}) for value in fed}
    builder.graph(graph, made, graph.constants, "")
    for value in graph.outputs:
        builder.add(Box(Role.OUTPUT, value.name, signature=value), _sources([value.name], made))
    links = np.array([builder.sources, builder.targets], np.intp).T
    diagram = Diagram(builder.boxes, links, builder.tensors, np.array(builder.home, np.intp))
    return _close_scopes(diagram, folding.closed) if folding.closed else diagram


def _sources(names: list[str] | tuple[str, ...], made: Mapping[str, int]) -> dict[int, str]:
    return {made[name]: name for name in names if name in made}


class _Builder:
    def __init__(self, folding: Folding, nodes: int) -> None:
        self.boxes: list[Box] = []
        self.sources: list[int] = []
        self.targets: list[int] = []
        self.tensors: list[str] = []
        self.home = [-1] * nodes
        self._folding = folding

    def add(self, box: Box, sources: Mapping[int, str]) -> int:
        self.sources += sources
        self.targets += [len(self.boxes)] * len(sources)
        self.tensors += sources.values()
        self.boxes.append(box)
        return len(self.boxes) - 1

    def graph(self, graph: Graph, made: dict[str, int], constants: Mapping[str, Array], body: str) -> None:
        """Adds the graph's nodes, and to `made` the box that gives each tensor."""
        results = {value.name for value in graph.outputs}
        read = {name for node in graph.nodes for name in node.reads}
        folded = []
        for node in graph.nodes:
            foldable = node.is_constant or (node.static and self._folding.hide_static)
            if foldable and results.isdisjoint(node.outputs) and not read.isdisjoint(node.outputs):
                folded.append(node)
                continue
            opened = node.id in self._folding.opened
            sources = self._bodies(node, made, constants) if opened else _sources(node.reads, made)
            index = self.add(Box(Role.NODE, node.op, (node,), None, constants, body), sources)
            self.home[node.id] = index
            for name in node.outputs:
                if name:
                    made[name] = index
            for inner in () if opened else node.bodies.values():
                for member in inner.walk():
                    self.home[member.id] = index
        for node in reversed(folded):
            user = next(graph.consumers[name][0] for name in node.outputs if name in read)
            self.home[node.id] = self.home[user.id]

    def _bodies(self, node: Node, made: dict[str, int], constants: Mapping[str, Array]) -> dict[int, str]:
        """A body is drawn above its node and flows into it, which is also the order of their steps."""
        sources: dict[int, str] = {}
        unused = dict.fromkeys(node.inputs)
        for label, body in node.bodies.items():
            inner = {name: made[name] for name in body.captures if name in made}
            # Aligned at the end: Scan may have an input before those of its body.
            arguments = [name for name in node.inputs if name or label != "function"]
            for place, value in enumerate(body.inputs, len(arguments) - len(body.inputs)):
                given = arguments[place : place + 1] if place >= 0 else []
                box = Box(Role.INPUT, value.name, signature=value, body=label)
                inner[value.name] = self.add(box, _sources(given, made))
                unused = {name: None for name in unused if name not in given}
            self.graph(body, inner, ChainMap(dict(body.constants), constants), label)  # type: ignore[arg-type]
            sources |= _sources([value.name for value in body.outputs], inner)
        return sources | _sources(list(unused), made)


def _close_scopes(diagram: Diagram, closed: frozenset[str]) -> Diagram:
    scopes = [
        next((scope for scope in scopes_of(path(box.nodes[0])) if scope in closed), "") if box.nodes else ""
        for box in diagram.boxes
    ]
    boxes = []
    merged = np.empty(len(scopes), np.intp)
    for index, run in enumerate(_runs(diagram.links, scopes)):
        merged[run] = index
        box = diagram.boxes[run[0]]
        if len(run) > 1:
            nodes = tuple(diagram.boxes[member].nodes[0] for member in run)
            box = replace(box, role=Role.SCOPE, title=scopes[run[0]], nodes=nodes)
        boxes.append(box)
    links = merged[diagram.links]
    kept = np.unique(links[:, 0] * len(boxes) + links[:, 1], return_index=True)[1]
    kept = kept[links[kept, 0] != links[kept, 1]]
    return Diagram(boxes, links[kept], [diagram.tensors[link] for link in kept], merged[diagram.home])


def _runs(links: Ints, scopes: list[str]) -> list[list[int]]:
    """A running order that stays in one scope as long as it can, cut wherever it leaves.

    Merging a whole scope makes a cycle if data leaves it and comes back. Merging neighbours in a running order cannot.
    """
    below = both_ways(links, len(scopes))[1]
    waiting = np.bincount(links[:, 1], minlength=len(scopes)).tolist()
    ready: dict[str, list[int]] = {}
    queue: list[tuple[bool, int]] = []

    def release(box: int) -> None:
        ready.setdefault(scopes[box], []).append(box)
        heapq.heappush(queue, (bool(scopes[box]), box))

    for box in [box for box, count in enumerate(waiting) if not count]:
        release(box)
    runs: list[list[int]] = []
    while queue:
        first = heapq.heappop(queue)[1]
        if waiting[first]:
            continue
        run = ready[scopes[first]] if scopes[first] else [first]
        for box in run:  # A scope's run grows as its members are released.
            waiting[box] = -1
            for target in below[box]:
                waiting[target] -= 1
                if not waiting[target]:
                    release(target)
        ready.pop(scopes[first], None)
        runs.append(sorted(run))
    return runs
