"""Chooses what to fold away, and what to open again."""

from dataclasses import replace

from onnxscope.model import Model, Node
from onnxscope.model.origins import path
from onnxscope_app.gui.panels.graph.diagram import Folding, scopes_of

CLUTTER = 20
"""With more nodes of shape arithmetic than this, a model opens with them hidden."""


def initial(model: Model) -> Folding:
    return Folding(hide_static=sum(node.static and not node.is_constant for node in model.graph.nodes) > CLUTTER)


def scopes_from(model: Model, depth: int | None) -> frozenset[str]:
    """The scopes at that depth and deeper, so that each opens one level at a time. The outermost are at depth 1."""
    if depth is None:
        return frozenset()
    innermost = {path(node).rpartition("/")[0] for node in model.nodes.values()}
    return frozenset(scope for name in innermost for scope in scopes_of(f"{name}/")[depth - 1 :])


def revealing(folding: Folding, model: Model, node: Node) -> Folding:
    """With the scopes and the subgraphs around a node open."""
    owners = set()
    graph = model.graph
    while node.id >= len(model.graph.nodes) and node not in graph.nodes:
        owner, graph = next(
            (owner, body) for owner in graph.nodes for body in owner.bodies.values() if node in body.walk()
        )
        owners.add(owner.id)
    return replace(folding, closed=folding.closed.difference(scopes_of(path(node))), opened=folding.opened | owners)
