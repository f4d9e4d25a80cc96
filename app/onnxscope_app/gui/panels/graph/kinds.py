"""A colour for each kind of operator."""

from collections.abc import Sequence

from onnxscope.model import Node
from onnxscope.operators.table import Kind, operator

COLOURS = {
    Kind.LAYER: "#4f8fe8",
    Kind.ACTIVATION: "#e8805a",
    Kind.REDUCTION: "#45b5a0",
    Kind.ARITHMETIC: "#a487e8",
    Kind.MOVE: "#c9a24a",
    Kind.CONVERSION: "#d678b4",
    Kind.OTHER: "#8590a3",
}
"""Each shows on both themes."""
_PLACES = {kind: place for place, kind in enumerate(COLOURS)}


def family(nodes: Sequence[Node]) -> int:
    """Of several nodes, the place of the kind that is listed first; -1 for none."""
    return min((_PLACES[Kind.OTHER if node.static else operator(node.kind).kind] for node in nodes), default=-1)
