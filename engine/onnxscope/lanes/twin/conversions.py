"""Casts and quantisers between a model's own nodes, and what they mean for which tensors can be the same."""

import math

from onnxscope.lanes.twin.codec import Codec
from onnxscope.lanes.twin.grids import readings
from onnxscope.model import Graph, Node

CONVERSIONS = {"Cast", "DequantizeLinear", "Identity", "QuantizeLinear"}
"""Converters put these between the model's own nodes."""
CLIPS = {"Relu", "Clip"}
UNSEEN = CONVERSIONS | CLIPS | {"Dropout"}
"""A conversion in B may do the work of these."""


def following(graph: Graph, name: str, conversions: bool = False) -> list[Node]:
    """The nodes that read a tensor, directly or through conversions."""
    found = []
    for node in graph.consumers.get(name, ()):
        if conversions or node.op not in CONVERSIONS:
            found.append(node)
        if node.op in CONVERSIONS and node.inputs[0] == name:
            found += following(graph, node.outputs[0], conversions)
    return found


def _readers(graph: Graph, name: str) -> list[str]:
    return [node.op for node in graph.consumers.get(name, ())]


def source(graph: Graph, name: str, through: set[str]) -> str:
    while (producer := graph.producers.get(name)) and producer.op in through:
        name = producer.inputs[0]
    return name


def as_far(a: Graph, b: Graph, mine: str, theirs: str) -> str:
    """If A is about to quantise its tensor, and B's has been rounded or clipped already: A's, once it has too."""
    if _readers(a, mine) != ["QuantizeLinear"] or mine not in a.producers:
        return mine
    maker, first = (b.producers.get(name) for name in (theirs, source(b, theirs, CONVERSIONS)))
    rounded = next(readings(b, theirs), None) or (maker and maker.op == "DequantizeLinear")
    clipped = first and first.op in CLIPS and a.producers[mine].op not in UNSEEN
    if not (rounded or clipped) or a.producers[mine].op == "DequantizeLinear":
        return mine
    codes = a.consumers[mine][0].outputs[0]
    return a.consumers[codes][0].outputs[0] if _readers(a, codes) == ["DequantizeLinear"] else codes


def clips(a: Graph, b: Graph, mine: str, theirs: str, codec: Codec) -> bool:
    """Whether the range of B's quantised tensor does the work of the Relu that A's has yet to go through."""
    readers = a.consumers.get(mine, ())
    if len(readers) != 1 or readers[0].op not in CLIPS or readers[0].inputs[0] != mine:
        return False
    names, attributes = (*readers[0].inputs, "", ""), readers[0].attributes
    least = a.constants.get(names[1], attributes.get("min", 0))
    most = a.constants.get(names[2], attributes.get("max", math.inf))
    low, high, step = codec.ends
    return bool(low + step >= least or abs(high - most) <= step) and all(
        node.op not in CLIPS for node in following(b, theirs)
    )


def recoded(a: Graph, b: Graph, mine: str, theirs: str, codec: Codec) -> bool:
    """Both are quantised, but unlike, so that neither model's nodes can read the other's codes."""
    if mine in a.constants or codec.scale is not None:
        return False
    x, y = next(readings(a, mine), None), next(readings(b, theirs), None)
    return bool(x or y) and not (x and y and codec.stored == codec.shown and x.codec.same_grid(y.codec))
