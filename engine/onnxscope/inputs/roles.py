"""What an input is for, judged by its name, its type and the nodes that read it."""

import re
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from onnxscope.model import Graph, Node, Signature
from onnxscope.tensors import Array

_MOVES = {"Cast", "Concat", "Expand", "Flatten", "Identity", "Reshape", "Slice", "Squeeze", "Tile", "Transpose"}
_MOVES |= {"Unsqueeze"}
_IDS = re.compile(r"(input_?|token_?|text_?|input_word_)?ids|(input_|text_)?tokens?", re.IGNORECASE)

Count = Callable[[int, int], Array | int]
_COUNTS: dict[str, Count] = {
    r"position_ids|positions|cache_position": lambda past, new: np.arange(past, past + new),
    r"use_cache_branch": lambda past, new: past > 0,
    r"past_seq(uence)?_len(gth)?": lambda past, new: past,
    r"total_seq(uence)?_len(gth)?": lambda past, new: past + new,
    r"seqlens_k": lambda past, new: past + new - 1,
}


def count(signature: Signature) -> Count | None:
    """For an input that follows from how many tokens are in the cache and how many are new: its value."""
    return next((value for name, value in _COUNTS.items() if re.fullmatch(name, signature.name.lower())), None)


def is_type_ids(signature: Signature) -> bool:
    return _whole(signature) and re.search("type_?ids?$|segment_?ids?$", signature.name.lower()) is not None


def is_rate(signature: Signature) -> bool:
    named = re.fullmatch(r"sr|fs|sampl(e|ing)_?(rate|freq(uency)?)", signature.name.lower())
    return named is not None and len(signature.shape or ()) < 2


def ids(graph: Graph, inputs: Sequence[Signature]) -> Signature | None:
    """The tokens: by the usual names, or else the first input that indexes a table."""
    lists = [each for each in inputs if _whole(each) and (each.shape is None or len(each.shape) in (1, 2))]
    named = [each for each in lists if _IDS.fullmatch(each.name)]
    free = (each for each in lists if not (is_type_ids(each) or count(each) or "mask" in each.name.lower()))
    return next(iter(named), None) or next((each for each in free if (table_rows(graph, each.name) or 0) > 1), None)


def mask(inputs: Sequence[Signature], tokens: Signature) -> Signature | None:
    """The attention mask that goes with these tokens, and not with those of the model's other half."""

    def half(signature: Signature) -> list[str]:
        return re.findall("encoder|decoder", signature.name.lower())

    masks = (each for each in inputs if "mask" in each.name.lower() and len(each.shape or "..") == 2)
    return next((each for each in masks if half(each) == half(tokens)), None)


def table_rows(graph: Graph, name: str) -> int | None:
    """The length of the shortest table that this input indexes. One of unknown length counts as 1."""
    lengths = []
    for tensor in moved(graph, name):
        for node in graph.consumers.get(tensor, ()):
            if node.op in ("Gather", "GatherElements", "GatherBlockQuantized") and node.inputs[1:2] == (tensor,):
                shape = _stored_shape(graph, node.inputs[0])
                axis = node.attributes.get("axis", node.attributes.get("gather_axis", 0))
                length = shape[axis] if -len(shape) <= axis < len(shape) else None
                lengths.append(length if isinstance(length, int) else 1)
    return min(lengths, default=None)


def moved(graph: Graph, name: str, also: Sequence[str] = ()) -> Iterator[str]:
    """The tensor, and those that only hold its elements in another arrangement. `also` are operators that do."""

    def passes(node: Node, tensor: str) -> bool:
        return (node.kind in _MOVES or node.kind in also) and (node.kind == "Concat" or node.inputs[0] == tensor)

    seen = [name]
    for tensor in seen:  # It grows as it is read.
        yield tensor
        readers = (node for node in graph.consumers.get(tensor, ()) if passes(node, tensor))
        seen += [output for node in readers for output in node.outputs if output not in seen]


def _stored_shape(graph: Graph, table: str) -> Sequence[object]:
    if source := graph.producers.get(table):
        if source.kind in ("DequantizeLinear", "Cast", "Identity") and source.inputs:
            return _stored_shape(graph, source.inputs[0])
        if source.kind == "Transpose" and source.inputs and tuple(source.attributes.get("perm", (1, 0))) == (1, 0):
            return _stored_shape(graph, source.inputs[0])[::-1]  # An embedding that shares the last layer's weight.
        if source.kind == "Reshape" and source.inputs[1:] and source.inputs[1] in graph.constants:
            return [size if size > 0 else None for size in graph.constants[source.inputs[1]].ravel().tolist()]
    if table in graph.constants:
        return graph.constants[table].shape
    return next((signature.shape for signature in graph.inputs if signature.name == table), None) or ()


def _whole(signature: Signature) -> bool:
    return signature.dtype is not None and signature.dtype.kind in "iu"
