"""What follows from how a graph's nodes are wired: a running order, and which of them only handle shapes."""

import heapq
from collections.abc import Collection, Sequence

from onnxscope.errors import InputError
from onnxscope.model.graph import SHAPE_OPS, Node

_RESIZES = "Resize", "Upsample"


def sort(nodes: Sequence[Node]) -> list[Node]:
    """A topological order that keeps the given one wherever it can."""
    producer: dict[str, int] = {}
    for position, node in enumerate(nodes):
        for name in filter(None, node.outputs):
            if producer.setdefault(name, position) != position:
                raise InputError(f"Tensor {name!r} is written by both {nodes[producer[name]]} and {node}.")
    if all(producer.get(name, -1) < position for position, node in enumerate(nodes) for name in node.reads):
        return list(nodes)
    waiting = [0] * len(nodes)
    followers: list[list[int]] = [[] for _ in nodes]
    for position, node in enumerate(nodes):
        for name in node.reads:
            if name in producer:
                waiting[position] += 1
                followers[producer[name]].append(position)
    ready = [position for position, count in enumerate(waiting) if not count]
    ordered = []
    while ready:
        position = heapq.heappop(ready)
        ordered.append(nodes[position])
        for follower in followers[position]:
            waiting[follower] -= 1
            if not waiting[follower]:
                heapq.heappush(ready, follower)
    if len(ordered) < len(nodes):
        # Walking back through blocked producers must come round to a node on the cycle itself.
        position, seen = next(position for position, count in enumerate(waiting) if count), set()
        while position not in seen:
            seen.add(position)
            position = next(producer[n] for n in nodes[position].reads if n in producer and waiting[producer[n]])
        raise InputError(f"The graph has a cycle: {nodes[position]} depends on its own result.")
    return ordered


def static_nodes(nodes: Sequence[Node], constants: Collection[str]) -> set[Node]:
    """The sorted nodes that are computed only from constants and from tensors' shapes."""
    known, found = set(constants), set()
    for node in nodes:
        if node.kind in SHAPE_OPS or (known.issuperset(node.reads) and not node.is_random and not node.bodies):
            known.update(node.outputs)
            found.add(node)
    return found


def sizing_inputs(nodes: Sequence[Node]) -> dict[Node, frozenset[int]]:
    """For each of the sorted nodes that has any, the inputs that end up only in a Resize's `scales` or `roi`."""
    found: dict[Node, frozenset[int]] = {}
    if not any(node.kind in _RESIZES for node in nodes):
        return found
    sizing: set[str] = set()
    other: set[str] = set()
    for node in reversed(nodes):
        if node.kind in SHAPE_OPS:
            continue
        outputs = set(node.outputs)
        if outputs & sizing and not outputs & other:
            found[node] = frozenset(range(len(node.inputs)))
        elif node.kind in _RESIZES:
            found[node] = frozenset(range(1, len(node.inputs)))
        for position, name in enumerate(node.inputs):
            if name:
                (sizing if position in found.get(node, ()) else other).add(name)
    return found
