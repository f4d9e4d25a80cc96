"""Finds nodes by their name, their operator, their module or one of their tensors."""

from onnxscope.model import Model, Node
from onnxscope.model.origins import origin, path


class Index:
    def __init__(self, model: Model) -> None:
        self._nodes = list(model.nodes.values())
        self._words = [
            "\n".join((path(n), str(origin(n) or ""), n.kind, f"#{n.id}", *n.outputs, *n.inputs)).lower()
            for n in self._nodes
        ]

    def search(self, text: str) -> list[Node]:
        """Nodes that have every word of `text` somewhere: the best matches first, and otherwise in running order."""
        query = text.strip().lower()
        matches = list(range(len(self._nodes) if query else 0))
        for word in query.split():
            matches = [index for index in matches if word in self._words[index]]
        return sorted((self._nodes[index] for index in matches), key=lambda node: _rank(node, query))


def _rank(node: Node, query: str) -> int:
    name = node.name.lower()
    if query in (name, f"#{node.id}"):
        return 0
    if query in map(str.lower, node.outputs):
        return 1
    if query == node.op.lower():
        return 2
    return (3 if query in name else 4) + 2 * node.is_constant
