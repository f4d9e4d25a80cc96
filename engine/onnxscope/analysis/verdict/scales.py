"""The size of what made each element of a tensor. Rounding is in proportion to that, and not to the element itself."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import cache, cached_property, partial

import numpy as np

from onnxscope.backends.cpu.backend import CpuBackend
from onnxscope.debugger import Run, Stepper, StepRecord
from onnxscope.errors import NodeError
from onnxscope.lanes.history import History, Slot
from onnxscope.model import Graph, Node
from onnxscope.operators.table import Trait, operator
from onnxscope.tensors import Array, parts, to_host
from onnxscope.tensors.difference import MASK_LEVEL

_CARRIES = re.compile(
    "Where|Resize|Upsample|(Global)?(Max|Average)Pool|Reduce(Sum|Mean|Max|Min)|Max|Min|Sum|Add|CumSum"
)
"""Run on the squares of their operands' sizes, these and the operators that copy give the square of their result's."""
_DATA = {"Where": (1, 2), "Scatter": (0, 2), "ScatterND": (0, 2), "ScatterElements": (0, 2)}
_PASSES = re.compile("Cast|Neg|Abs|Clip|.*([Ee]lu|Swish)|Mish|Softplus")
"""They pass an error on at about its size, however small their result."""
_TAIL = 0.05
"""Of a probability's range: noise in a tail is measured against this at least."""

_DEAD, _MANY = 1e-4, 32
"""Among many weights, one under this share of their median belongs to a channel that training has switched off."""
_UNLIKE = 30
"""Results of a product that are this many times smaller than their mean are of another kind."""
_DEPTH = 8
"""How many nodes back from a tensor it looks. One that only moves data counts for a quarter."""
_KEPT_BYTES = 64 << 20
_HEAVY = 1 << 16
"""A product's weight of this many elements is squared in one pass, and its sizes are not kept."""
_BAND = 1 << 18
"""So many elements of a heavy matrix are squared at a time, which keeps them in the cache."""


def near_outputs(graph: Graph) -> set[Node]:
    """The nodes whose results the outputs' scales are read from."""
    depths, near = dict.fromkeys((output.name for output in graph.outputs), float(_DEPTH)), set()
    for node in reversed(graph.nodes):
        if not node.static and (left := [depths[name] for name in node.outputs if name in depths]):
            near.add(node)
            for name in filter(None, node.inputs if max(left) > 0 else ()):
                depths[name] = max(depths.get(name, -1.0), max(left) - _stride(node))
    return near


def _stride(node: Node) -> float:
    return 0.25 if Trait.COPIES in operator(node.kind).traits else 1


def keeping(stepper: Run, motion: Iterable[StepRecord], kept: list[Slot] | None = None) -> Iterator[StepRecord]:
    """Holds on to what the outputs' scales are read from, and lists it in `kept`. That saves running lane A again.

    One model on one deterministic backend twice agrees to the bit, and needs no scales.
    """
    a, b = stepper.lanes["a"], stepper.lanes.get("b")
    twice = b and a.name == b.name and a.can.deterministic and not stepper.matching
    near, room, kept = () if twice else near_outputs(stepper.model.graph), _KEPT_BYTES, [] if kept is None else kept
    for record in motion:
        if record.node in near and record.a and isinstance(stepper, Stepper):
            for slot in filter(None, stepper.tasks(record.index)["a"].outputs):
                if slot.present and (room := room - getattr(slot.value, "nbytes", 0)) > 0:
                    stepper.history.retain(slot)
                    kept.append(slot)
        yield record


def _usual(sizes: Array) -> float:
    """What a weight that training has switched off counts as."""
    return float(np.median(sizes.reshape(-1)[:: sizes.size // 4096 | 1])) if sizes.size >= _MANY else 0.0


def _sizes(weight: Array) -> Array:
    sizes = np.abs(weight).astype(np.float32, copy=False)
    if not sizes.max(initial=0) < -MASK_LEVEL:
        sizes[~(sizes < np.inf) | (weight <= MASK_LEVEL)] = 0
    return np.asarray(sizes)


def _squared_sizes(weight: Array, bands: int = 1) -> Iterator[Array]:
    """As `Scales.of` has them, in so many bands along the first axis."""
    usual = _usual(_sizes(weight.flat[:: weight.size // 4096 | 1]))
    for band in np.array_split(weight, bands):
        sizes = _sizes(band).reshape(-1)
        faint = np.flatnonzero(sizes < _DEAD * usual)
        sizes[faint[sizes[faint] > 0]] = usual
        yield np.square(sizes, out=sizes).reshape(band.shape)


def _is_heavy(slot: Slot | None) -> bool:
    return slot is not None and slot.constant is not None and slot.constant.size >= _HEAVY


class Scales:
    def __init__(
        self, history: History, graph: Graph | None = None, inputs: Collection[Slot] = (), *, even: bool = False
    ) -> None:
        """It does not look behind `inputs`, into earlier frames. With the `graph`, it needs less memory.

        With `even`, like elements count for no less than their mean, as under one quantiser.
        """
        self.history, self._graph, self._inputs, self._even = history, graph, inputs, even
        self._known: dict[Slot, Array] = {}

    def of(self, slot: Slot) -> Array:
        return self._of(slot, _DEPTH).astype(np.float64, copy=False)

    def _of(self, slot: Slot, depth: float) -> Array:
        """Sizes are worked out in float64, but those of float32 are kept as that."""
        if slot not in self._known:
            own = cache(partial(self._own, slot))  # It is not held while the nodes before are looked at.
            beyond, sizes = self._beyond(slot, own, depth), own()
            np.maximum(sizes, np.minimum(beyond, np.finfo(sizes.dtype).max), out=sizes, where=beyond < np.inf)
            self._known[slot] = sizes
        return self._known[slot]

    def _read_once(self, slot: Slot, reader: Node, name: str) -> bool:
        """No other path leads to it, so its sizes need not be kept. Found again at another depth, they would differ."""
        graph = self._graph
        if not (graph and slot.call and slot.call.node is graph.producers.get(name)):
            return False
        alone = graph.consumers.get(name) == [reader] and len(reader.outputs) == reader.inputs.count(name) == 1
        return alone and all(output.name != name for output in graph.outputs)

    def _own(self, slot: Slot) -> Array:
        value = self._value(slot)
        return np.where(np.isfinite(value) & (value > MASK_LEVEL), np.abs(value), 0)

    def _beyond(self, slot: Slot, own: Callable[[], Array], depth: float) -> Array:
        if slot.constant is not None:
            usual = _usual(own())
            return np.where((own() > 0) & (own() < _DEAD * usual), usual, 0)
        found = None
        if slot.call and depth > 0 and slot not in self._inputs:
            with np.errstate(all="ignore"), suppress(NodeError, ValueError):
                found = self._made(slot, slot.call.node, slot.call.inputs, own, depth)
        if found is None or np.shape(found) != own().shape:
            return parts.usual(own()) if slot.call or self._even else own()
        if self._even and slot.call and Trait.PRODUCT in operator(slot.call.node.kind).traits:
            mean = np.sqrt(np.mean(np.square(found)))
            return np.where(found * _UNLIKE > mean, np.maximum(found, mean), found)
        return found

    @cached_property
    def evened(self) -> "Scales":
        return Scales(self.history, self._graph, self._inputs, even=True)

    def is_probability(self, slot: Slot | None, depth: int = _DEPTH) -> bool:
        """All of it comes from a Sigmoid or a Softmax, perhaps moved about."""
        if not (slot and slot.call and depth):
            return False
        node, inputs = slot.call.node, slot.call.inputs
        moved = Trait.COPIES in operator(node.kind).traits or node.kind in (
            "Cast",
            "Clip",
            "Resize",
            "Upsample",
            "MaxPool",
            "ReduceMax",
        )
        data = inputs if node.kind == "Concat" else inputs[:1]
        return node.kind in ("Sigmoid", "Softmax") or bool(
            moved and all(self.is_probability(x, depth - 1) for x in data)
        )

    def _made(
        self, slot: Slot, node: Node, inputs: Sequence[Slot | None], own: Callable[[], Array], depth: float
    ) -> Array | None:
        traits = operator(node.kind).traits

        def compact(position: int) -> Array:
            operand = inputs[position]
            assert operand
            sizes = self._of(operand, depth - _stride(node))
            if self._read_once(operand, node, node.inputs[position]):
                del self._known[operand]
            return sizes

        def size(position: int) -> Array:
            return compact(position).astype(np.float64, copy=False)

        def magnitude(position: int) -> Array:
            return np.abs(self._value(inputs[position]), dtype=np.float64)

        if Trait.PRODUCT in traits:
            return self._on_squares(slot, node, inputs, range(len(node.inputs)), compact, normalise=False)
        if Trait.COPIES in traits or _CARRIES.fullmatch(node.kind):
            every = node.kind in ("Concat", "Max", "Min", "Sum", "Add")
            data = range(len(node.inputs)) if every else _DATA.get(node.kind, (0,))
            return self._on_squares(slot, node, inputs, data, compact, normalise=True)
        if _PASSES.fullmatch(node.kind):
            return compact(0)
        match node.kind:
            case "Sub":
                return np.asarray(np.hypot(size(0), size(1)))
            case "Mul":
                return np.asarray(np.maximum(size(0) * magnitude(1), size(1) * magnitude(0)))
            case "Div":
                return np.asarray(np.maximum(size(0), own() * size(1)) / magnitude(1))
            case "Sqrt" | "Pow" | "Reciprocal":
                return np.asarray(own() * size(0) / magnitude(0))
            case "Log":
                return np.asarray(size(0) / magnitude(0))
            case "Tanh" | "Erf" | "Sin" | "Cos":
                return np.asarray(np.minimum(size(0), 1))
            case "Exp":
                return np.asarray(np.maximum(own() * (1 + size(0)), _TAIL * own().max(-1, keepdims=True, initial=0)))
            case "Sigmoid" | "HardSigmoid":
                return np.asarray(np.maximum(own() * (1 + (1 - own()) * size(0)), _TAIL))
            case "Softmax":
                axis = node.attributes.get("axis", -1 if node.opset >= 13 else 1)
                return np.asarray(np.maximum(own() * (1 + size(0)), _TAIL * own().max(axis, keepdims=True, initial=0)))
        return None

    def _on_squares(
        self,
        slot: Slot,
        node: Node,
        inputs: Sequence[Slot | None],
        data: Sequence[int],
        size: Callable[[int], Array],
        *,
        normalise: bool,
    ) -> Array:
        """In float32, which every operator takes."""
        operands = [to_host(self.history.value(each)) for each in inputs[: len(node.inputs)]]
        present = [i for i in data if i < len(operands) and operands[i] is not None]
        heavy = [] if normalise else [i for i in present if _is_heavy(inputs[i])]
        sizes = {i: size(i) for i in present if i not in heavy}
        unit = max(float(each.max(initial=0)) for each in sizes.values()) or 1.0 if normalise else 1.0
        for position, each in sizes.items():
            operands[position] = np.asarray(np.square(np.divide(each, unit, dtype=np.float64), dtype=np.float32))
        if node.kind == "MatMul" and heavy == [1] and operands[1].ndim == 2:
            bands = min(-(-operands[1].size // _BAND), len(operands[1]))
            pairs = zip(np.array_split(operands[0], bands, -1), _squared_sizes(operands[1], bands), strict=True)
            return np.asarray(np.sqrt(sum(x @ w for x, w in pairs), dtype=np.float64))
        for position in heavy:
            (operands[position],) = _squared_sizes(operands[position])
        if node.kind == "Pad" and operands[2:] and operands[2] is not None:
            operands[2] = np.zeros((), np.float32)
        assert slot.call
        with closing(CpuBackend()) as backend:
            result = backend.run(replace(node, id=-1), operands)[0][slot.call.outputs.index(slot)]
        roots = np.asarray(np.abs(to_host(result), dtype=np.float64))
        return np.asarray(np.multiply(np.sqrt(roots, out=roots), unit, out=roots))

    def _value(self, slot: Slot | None) -> Array:
        value = to_host(self.history.value(slot))
        if not isinstance(value, np.ndarray) or value.dtype.kind in "OSUc":
            raise ValueError("not a tensor of real numbers")
        return value if value.dtype == np.float32 else value.astype(np.float64)
