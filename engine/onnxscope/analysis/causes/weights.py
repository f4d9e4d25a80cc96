"""The harm that a quantised node's weights do by themselves."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import onnx

from onnxscope.analysis.causes.case import Case
from onnxscope.analysis.verdict.judge import Judge
from onnxscope.backends.cpu.backend import CpuBackend
from onnxscope.lanes.lane import Edit
from onnxscope.lanes.twin.grids import codec_for
from onnxscope.model import Graph
from onnxscope.tensors import Array, Difference, difference, is_float, to_host

_FOLDED = frozenset({"BatchNormalization", "Mul", "Div"})


class Harm(NamedTuple):
    name: str
    effect: Difference
    """On the outputs, with B's version of the weight in lane A."""
    lost: Difference
    """The weight's own error."""
    sure: bool
    """No wrong scale or bias can be hiding beside it."""


def harm(case: Case) -> Harm | None:
    stepper, a = case.stepper, case.stepper.lanes["a"]
    if not (case.effect and a.can.reruns and case.twin):
        return None
    twin, stretch = case.twin
    constants, tolerance, mine = stepper.model.graph.constants, case.record.tolerance, (case.node, *case.hidden())
    floats = [name for node in mine for name in node.inputs if name in constants and is_float(constants[name].dtype)]
    wrong = [name for name in floats if not difference(constants[name], twin.hold(constants[name])).within(tolerance)]
    name = max(wrong or floats, key=lambda name: constants[name].size, default="")
    if not name or (constants[name].ndim < 2 and not wrong):
        return None
    weight, candidates, rounds = constants[name], list[Array](), case.gap.within(tolerance)
    # A fit would hide a wrong scale, so it is for errors that may be rounding, and for weights with others folded in.
    if not rounds and _FOLDED.isdisjoint(node.op for node in (*mine, *stretch.nodes)):
        candidates = list(_dequantised(stretch, weight, _turned(stepper.model.graph, name)))
    candidates += [*_unpacked(stretch), *(each for each in [to_host(twin.hold(weight))] if each is not weight)]
    exact = bool(candidates) and not rounds
    if not exact and weight.ndim > 1:
        candidates += (each for codes in stretch.weights.values() for each in _fitted(weight, codes))
    if not candidates:
        return None
    lost, theirs = min(((difference(weight, each), each) for each in candidates), key=lambda pair: pair[0].severity)
    if lost.incomparable:
        return None
    lane = a.fork((), a)
    lane.edits.append(Edit("a", name, (), a.constant(theirs), "", weight))
    effect = Judge.of(stepper).worst(lane.results(lambda *_: None))
    unseen = any(twin.hold(constants[other]) is constants[other] for other in floats if other != name)
    return Harm(name, effect, lost, rounds or (exact and not unseen))


def _dequantised(stretch: Graph, weight: Array, turned: bool) -> Iterator[Array]:
    for name, codes in stretch.weights.items():
        codec = codec_for(stretch, name, codes.dtype, weight.dtype) if codes.size == weight.size else None
        if codec and codec.scale is not None:
            values = np.asarray(codec.decode(codes))
            values = values.T if turned != _turned(stretch, name) else values
            if values.shape == weight.shape:
                yield values


def _turned(graph: Graph, name: str) -> bool:
    """Whether a weight is transposed on its way into a product. The shape of a square one does not tell."""
    node = next(iter(graph.consumers.get(name, ())), None)
    if node and node.op in ("Cast", "DequantizeLinear", "Transpose"):
        return _turned(graph, node.outputs[0]) != (node.op == "Transpose")
    return bool(node and node.attributes.get("transB"))


def _fitted(weight: Array, codes: Array) -> Iterator[Array]:
    """The codes with the scale and offset, for each channel along one axis, that fit the weight best.

    That needs no knowledge of where a format keeps its scales, and takes in a normalisation that was folded in.
    """
    if is_float(codes.dtype) and codes.itemsize > 1:
        return
    for laid in (each.astype(np.float32) for each in (codes, codes.T) if each.shape == weight.shape):
        for axis in {0, weight.ndim - 1}:
            others = tuple(other for other in range(weight.ndim) if other != axis)
            centred, mean = laid - laid.mean(others, keepdims=True), weight.mean(others, keepdims=True)
            spread = np.square(centred).sum(others, keepdims=True)
            scale = (centred * (weight - mean)).sum(others, keepdims=True) / np.where(spread > 0, spread, 1)
            yield np.asarray(centred * scale + mean, weight.dtype)


def _unpacked(stretch: Graph) -> Iterator[Array]:
    """MatMulNBits gives its own weights, for the identity as an exact input."""
    for node in stretch.nodes:
        if node.op == "MatMulNBits" and all(name in stretch.weights for name in node.inputs[1:5] if name):
            proto = onnx.NodeProto(attribute=[each for each in node.proto.attribute if each.name != "accuracy_level"])
            stored = [stretch.weights.get(name) for name in node.inputs[1:5]]
            eye = np.eye(node.attributes["K"], dtype=stretch.weights[node.inputs[2]].dtype)
            with closing(CpuBackend()) as backend:
                result = backend.run(replace(node, id=-1, proto=proto, inputs=node.inputs[:5]), [eye, *stored])[0][0]
            yield from (each.astype(np.float32) for each in (to_host(result), to_host(result).T))
