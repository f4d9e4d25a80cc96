"""What a model's nodes take a tensor's stored values to mean, and so which codec it needs."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from onnxscope.lanes.twin.codec import Codec
from onnxscope.model import Graph, Node
from onnxscope.tensors import DType, is_float, is_numeric

_KEEP_QUANTISATION = {"Flatten", "Gather", "Identity", "MaxPool", "Reshape", "Resize", "Slice", "Squeeze", "Transpose"}
_KEEP_QUANTISATION |= {"Unsqueeze"}
_ANY: DType = np.dtype(np.float32)


class Use(NamedTuple):
    node: Node
    codec: Codec
    at: int
    """The position of the scale among the node's inputs. The zero point is next."""


def codec_for(graph: Graph, name: str, stored: DType, shown: DType) -> Codec | None:
    """None if B's tensor cannot stand for one of the `shown` type."""
    if stored == shown:
        return Codec(stored, shown)
    if not (is_numeric(stored) and is_numeric(shown)):
        return None
    if is_float(shown) and (found := next(readings(graph, name, stored, shown), None)):
        return found.codec
    return Codec(stored, shown) if is_float(stored) == is_float(shown) else None


def undoing(graph: Graph, node: Node, source: DType, result: DType, shown: DType) -> Codec | None:
    """What gives a conversion's operand back from its result in A's type. None if it is none, or loses something."""
    if node.op == "Identity" or (node.op == "Cast" and is_float(source) and np.can_cast(source, result)):
        return Codec(source, shown)
    if node.op != "DequantizeLinear" or source.itemsize >= min(result.itemsize, shown.itemsize):
        return None
    if not (use := _use(graph, node, 1, source, shown)) or not use.codec.parameters[0].all():
        return None
    # If its own scale is wrong, that must not reach the other readers.
    agreed = all(use.codec.same_grid(each.codec) for each in readings(graph, node.inputs[0], source, shown))
    return use.codec if agreed else None


def readings(graph: Graph, name: str, stored: DType = _ANY, shown: DType = _ANY) -> Iterator[Use]:
    """What each reader of a quantised tensor takes it to mean. Its scale and zero point are the next two inputs."""
    for node in graph.consumers.get(name, ()):
        if node.op in _KEEP_QUANTISATION and node.inputs[0] == name:
            yield from (each for each in readings(graph, node.outputs[0], stored, shown) if each.codec.per_tensor)
        elif _reads_quantised(node) and name in node.inputs[:-1]:
            yield from filter(None, [_use(graph, node, node.inputs.index(name) + 1, stored, shown)])


def misread(graph: Graph, name: str) -> tuple[Use, Use] | None:
    """The node that writes a quantised tensor, and one that reads it with another scale or zero point."""
    if written := _writing(graph, name):
        for read in readings(graph, name):
            if read.codec.per_tensor and not read.codec.same_grid(written.codec):
                return written, read
    return None


def _writing(graph: Graph, name: str) -> Use | None:
    """The result's scale is an operator's last float input, which only a zero point and a bias may follow."""
    while (node := graph.producers.get(name)) and node.op in _KEEP_QUANTISATION:
        name = node.inputs[0]
    if not (node and (node.op.startswith("QLinear") or node.op in ("QuantizeLinear", "QGemm"))):
        return None
    places = [0] if node.op == "QLinearConcat" else reversed(range(len(node.inputs))[-3:])
    use = next(filter(None, (_use(graph, node, at, _ANY, _ANY) for at in places)), None)
    return use if use and use.codec.per_tensor else None


def _use(graph: Graph, node: Node, at: int, stored: DType, shown: DType) -> Use | None:
    """None unless a scale stands there, and it and its zero point are constants."""
    names = (*node.inputs[at:], "")[:2]
    scale, zero = map(graph.constants.get, names)
    if scale is None or not is_float(scale.dtype) or scale.itemsize == 1 or scale.ndim > 1 or _in_blocks(node):
        return None
    return None if names[1] and zero is None else Use(node, Codec(stored, shown, scale, zero, _axis(node)), at)


def _axis(node: Node) -> int:
    """That of a weight, along which it may have a scale for each channel."""
    if node.op == "QLinearConv" or (node.op == "QGemm" and node.attributes.get("transB")):
        return 0
    return int(node.attributes.get("axis", 1)) if node.op == "DequantizeLinear" else -1


def _in_blocks(node: Node) -> bool:
    return bool(node.attributes.get("block_size"))


def _reads_quantised(node: Node) -> bool:
    return node.op.startswith("QLinear") or node.op in ("DequantizeLinear", "QGemm")
