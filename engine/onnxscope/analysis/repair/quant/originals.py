"""Gives a lifted twin what its quantiser took away: the exact weights, the folded Relus, and the nodes' names."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np

from onnxscope.analysis.repair.quant.lifted import PRODUCTS, ROUND, Lifted, Op, Weight
from onnxscope.inputs import Feeds
from onnxscope.lanes.matching import twin_feeds
from onnxscope.lanes.twin.matcher import Matcher
from onnxscope.lanes.twin.probe import probe
from onnxscope.model import Graph, Model, Node
from onnxscope.tensors import Array, Shape, is_float

_LOOKED_AT = 512
"""Elements of a weight, which are enough to recognise it."""
_SLICES = 8


def restore(lifted: Lifted, model: Model, feeds: Feeds) -> dict[str, str]:
    """Returns the twin's name for each output of the original."""
    graph = model.graph
    candidates: dict[Shape, list[tuple[str, Array]]] = defaultdict(list)
    for name, values in _constants(graph):
        candidates[values.squeeze().shape].append((name, values.squeeze()))
    for weight in lifted.weights:
        _find(weight, candidates[weight.exact.squeeze().shape])

    inputs, theirs = twin_feeds(model, lifted.twin, feeds)
    mine, trips = probe(model, feeds)
    matcher = Matcher(graph, lifted.twin.graph, mine, probe(lifted.twin, theirs, trips)[0])
    makers = {match.tensor: graph.producers.get(name) for name, match in matcher.match(inputs).items()}
    for op in lifted.ops:
        names = (op.codes, *op.outputs, *op.inputs) if op.kind == ROUND else op.outputs
        node = next(filter(None, map(makers.get, names)), None)
        readers = graph.consumers.get(op.weight.source, []) if op.weight else []
        alike = [reader for reader in readers if reader.kind == op.kind or {reader.kind, op.kind} <= PRODUCTS]
        named = (reader for reader in alike if reader.name == op.name or not alike[1:])
        node = node or (readers[0] if op.kind == "Identity" and readers else None)
        op.origin = origin.name if (origin := next(named, node)) else ""
        if op.kind == ROUND and node:
            op.clamp = _clamp(lifted, op, graph, node)
    for op in lifted.ops:
        if op.kind == ROUND and (maker := lifted.producers.get(op.inputs[0])) and maker.weight:
            op.origin = maker.origin or op.origin
    return {name: other for name, (other, _) in matcher.outputs.items()}


def _constants(graph: Graph) -> Iterator[tuple[str, Array]]:
    """Also as quantisers prepare them: transposed, or with a BatchNormalization folded in."""
    constants = {name: values for name, values in graph.constants.items() if is_float(values.dtype)}
    for name, values in constants.items():
        yield name, values
        if values.ndim == 2:
            yield name, values.T
    for node in (node for node in graph.nodes if node.kind == "BatchNormalization"):
        layer = graph.producers.get(node.inputs[0])
        if layer and layer.kind == "Conv" and constants.keys() >= {*node.inputs[1:], *filter(None, layer.inputs[1:])}:
            gain, shift, mean, variance = (constants[name] for name in node.inputs[1:])
            factor = gain / np.sqrt(variance + node.attributes.get("epsilon", 1e-5))
            yield layer.inputs[1], (constants[layer.inputs[1]].T * factor).T
            yield node.inputs[2], (constants.get((*layer.inputs, "")[2], 0) - mean) * factor + shift


def _find(weight: Weight, candidates: list[tuple[str, Array]]) -> None:
    """The closest that rounds to about the twin's codes, as it is or with a factor for each channel."""
    grid, shape = weight.coded.grid, weight.exact.shape
    if weight.late:
        weight.source = weight.name
        return
    twin = weight.exact.squeeze().astype(np.float32, copy=False)
    steps = np.abs(np.broadcast_to(grid.spread(grid.scale, shape), shape)).squeeze()

    def misfit(values: Array, place: tuple[Array | slice, ...]) -> float:
        """In steps. A few weights may have been clipped, and large codes are not exact in float32."""
        gaps = np.abs(values - twin[place]) / (steps[place] + 1e-5 * np.abs(twin[place]) + 1e-30)
        return float(np.minimum(gaps, 4).mean())

    flat = np.random.default_rng(0).integers(0, max(twin.size, 1), _LOOKED_AT)
    place = np.unravel_index(flat, twin.shape) if twin.size > _LOOKED_AT else ()
    fits = [(misfit(values[place], place), name, values) for name, values in candidates]
    if close := [fit for fit in fits if fit[0] < 0.8]:
        _, weight.source, values = min(close, key=lambda fit: (fit[1] != weight.name or fit[0] > 0.4, fit[0]))
        weight.exact = values.reshape(shape).astype(grid.scale.dtype, copy=False)
        return
    for axis in range(2 if twin.ndim > 1 else 0):  # SmoothQuant and its kin have scaled the weight.
        some = (*[slice(None)] * axis, slice(_SLICES))
        for name, values in candidates if twin.size >= 16 * twin.shape[axis] else ():
            scaled = _scaled(values[some], twin[some], axis)
            if misfit(scaled, some) < 0.5 and np.linalg.norm(scaled - twin[some]) < 0.3 * np.linalg.norm(twin[some]):
                weight.source, weight.exact = name, _scaled(values, twin, axis).reshape(shape).astype(grid.scale.dtype)
                return


def _scaled(values: Array, twin: Array, axis: int) -> Array:
    """Each slice times the factor that brings it closest to the twin's."""
    others, values = tuple(each for each in range(twin.ndim) if each != axis), values.astype(np.float32)
    overlap, size = ((values * each).sum(others, keepdims=True) for each in (twin, values))
    return np.asarray(values * overlap / np.maximum(size, 1e-30))


def _clamp(lifted: Lifted, op: Op, graph: Graph, node: Node) -> tuple[float, float] | None:
    """`node` makes the original's tensor that `op` gives, or the one before that."""
    readers, maker = graph.consumers.get(node.outputs[0], []), lifted.producers.get(op.inputs[0])
    if node.kind not in ("Clip", "Relu") and len(readers) == 1:
        node = readers[0]
    if node.kind not in ("Clip", "Relu") or (maker and maker.kind == node.kind):
        return None
    assert op.grid
    (low, high), (least, most), step = _bounds(node, graph.constants), op.grid.ends, float(op.grid.scale.max())
    return (low, high) if low - step <= least and most <= high + step else None


def _bounds(node: Node, constants: Mapping[str, Array]) -> tuple[float, float]:
    if node.kind == "Relu":
        return 0.0, math.inf
    low, high = (*node.inputs, "", "")[1:3]
    return (
        float(np.asarray(constants.get(low, node.attributes.get("min", -math.inf))).item()),
        float(np.asarray(constants.get(high, node.attributes.get("max", math.inf))).item()),
    )
