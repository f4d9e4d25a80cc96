"""Runs a model node by node on the CPU, as if it were converted, or watching what float16 would do."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from onnxscope import text
from onnxscope.analysis.half.convert import Clamps, clamped, constants
from onnxscope.analysis.half.plan import Halved, Halving
from onnxscope.analysis.repair.samples import Progress, Runner
from onnxscope.backends.protocol import Result
from onnxscope.errors import NodeError
from onnxscope.model import Model, Node
from onnxscope.tensors import Array, Difference, Precision, Value, difference
from onnxscope.tensors.difference import worst
from onnxscope.tensors.dtypes import HALF_MAX, round_to_half

STANDS_FOR_INFINITY = 1e9
"""From this magnitude on, a number is taken to be a mask or a bound, not a measurement."""


@dataclass(frozen=True)
class Harm:
    """What float16 does to one node that is given exact inputs."""

    gap: Difference
    reason: str
    overflow: bool = False
    """It makes or reads a value that does not fit, which is never safe, whether or not the outputs show it."""


class Simulator(Runner):
    """Rounds what a conversion would store in float16. A trial then costs one run, and no new copy of the weights."""

    def __init__(self, model: Model, halves: Halving, progress: Progress) -> None:
        super().__init__(progress)
        self.keep: Collection[int] = ()
        self.clamp: Clamps = {}
        self.harms: dict[int, Harm] | None = None
        """If set, every node runs in float32 and then once more in float16, and the worst harm is noted here."""
        self._halves = {node.id: halved for node, halved in halves.items()}
        # Holding the arrays keeps their ids unique.
        self._constants = {id(array): (name, array) for name, array in constants(model)}
        self._rounded: dict[int, Array] = {}

    def run(self, node: Node, inputs: Sequence[Value]) -> Result:
        inputs = [self._clamped(value) for value in inputs]
        halved = None if node.id in self.keep else self._halves.get(node.id)
        if self.harms is None or not halved:
            return self._run(node, inputs, halved or Halved())
        result = self._run(node, inputs, Halved())
        harm = self._harm(node, inputs, result[0], halved)
        self.harms[node.id] = max(harm, self.harms.get(node.id, harm), key=lambda h: (h.overflow, h.gap.severity))
        return result

    def _run(self, node: Node, inputs: Sequence[Value], halved: Halved) -> Result:
        outputs, execution = super().run(node, self._round(inputs, halved.inputs))
        if node.kind == "ConstantOfShape":
            outputs = [clamped(np.asarray(outputs[0]), self.clamp.get(node.outputs[0]))]
        return self._round(outputs, halved.outputs), execution

    def _harm(self, node: Node, inputs: Sequence[Value], outputs: Sequence[Value], halved: Halved) -> Harm:
        tolerance = Precision.FP16.node_tolerance
        places = [(outputs[i], "its result") for i in halved.outputs]
        places += [(inputs[i], f"its input {node.inputs[i]}") for i in halved.inputs]
        for value, place in places:
            if isinstance(value, np.ndarray) and (peak := _peak(value)) > HALF_MAX:
                reason = f"{place} reaches {text.number(peak)}"
                return Harm(Difference(nonfinite=1), reason, overflow=peak < STANDS_FOR_INFINITY)
        if node.is_random:
            return Harm(Difference(), "")
        try:
            gap = worst(map(difference, outputs, self._run(node, inputs, halved)[0]), tolerance)
        except NodeError:
            return Harm(Difference(1.0, incomparable="fails"), "it fails on rounded inputs")
        if not gap.within(tolerance):
            return Harm(gap, f"in float16 its result is off by {gap}")
        for value, place in places:
            if isinstance(value, np.ndarray) and _peak(value) < np.finfo(np.float16).smallest_normal:
                lost = difference(value, round_to_half(value))
                if not lost.within(tolerance):
                    return Harm(lost, f"{place} is at most {text.number(_peak(value))}, which underflows")
        return Harm(gap, "")

    def _clamped(self, value: Value) -> Value:
        known = self._constants.get(id(value))
        return clamped(known[1], self.clamp.get(known[0])) if known else value

    def _round(self, values: Sequence[Value], positions: Collection[int]) -> list[Value]:
        return [self._half(x) if i in positions and isinstance(x, np.ndarray) else x for i, x in enumerate(values)]

    def _half(self, array: Array) -> Array:
        if id(array) not in self._constants:
            return round_to_half(array)
        if id(array) not in self._rounded:
            self._rounded[id(array)] = round_to_half(array)
        return self._rounded[id(array)]


def _peak(array: Array) -> float:
    """The largest finite magnitude."""
    return float(np.abs(array).max(initial=0, where=np.isfinite(array)))
