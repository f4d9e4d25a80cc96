"""Holds any candidate for the outputs to lane A's: whole and by parts, each at the tolerance of what feeds it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from onnxscope.analysis.verdict.scales import Scales
from onnxscope.backends.cpu.backend import CpuBackend
from onnxscope.debugger import Stepper, StepRecord
from onnxscope.lanes.history import Call, History, Slot
from onnxscope.lanes.lane import Lane
from onnxscope.model.graph import SHAPE_OPS
from onnxscope.tensors import Array, Difference, Precision, Value, difference, is_float, parts, to_host
from onnxscope.tensors.difference import NOT_REACHED, worst

_SILENT = 1e-3
"""Probabilities are measured against this at least."""


class Judge:
    def __init__(self, lane: Lane, precisions: Mapping[str, Precision], tolerance: float | None = None) -> None:
        """`lane` has run to its end. `tolerance` takes the place of every output's own."""
        self._lane, self.precisions = lane, precisions
        fed = lane.frames.fed.get(lane.frames.span[-1], {})
        self.scales = Scales(lane.history, lane.model.graph, set(fed.values()))
        self.expected = {name: to_host(value) for name, value in lane.output_values().items()}
        self.tolerances = {
            name: precisions[name].tolerance if tolerance is None else tolerance for name in lane.outputs
        }
        self.precision = reduce(Precision.lower, precisions.values(), Precision.FP32)
        self.tolerance = self.precision.tolerance if tolerance is None else tolerance
        """The loosest."""
        self._dims = {output.name: output.shape or () for output in lane.model.graph.outputs}

    @staticmethod
    def of(stepper: Stepper) -> "Judge":
        return Judge(stepper.lanes["a"], precisions(stepper), stepper.chosen_tolerance)

    def gaps(self, outputs: Mapping[str, Value], *, locate: bool = True) -> dict[str, Difference]:
        """Unless asked to `locate`, it does not look for the wrong part of an output that is wrong as a whole."""
        return {
            name: self._gap(name, outputs[name], locate) if name in outputs else NOT_REACHED for name in self.expected
        }

    def worst(self, outputs: Mapping[str, Value]) -> Difference:
        return worst(self.gaps(outputs, locate=False).values(), 0.0)

    def _gap(self, name: str, value: Value, locate: bool) -> Difference:
        slot, tolerance, precision = self._lane.outputs[name], self.tolerances[name], self.precisions[name]
        return judged(
            self.expected[name], to_host(value), tolerance, precision, self.scales, slot, self._dims[name], locate
        )


def judged(
    a: Value,
    b: Value,
    tolerance: float,
    precision: Precision,
    scales: Scales | None = None,
    slot: Slot | None = None,
    dims: tuple[object, ...] = (),
    locate: bool = False,
) -> Difference:
    """`slot` is where `a` comes from, if that is known."""
    if isinstance(a, list) and isinstance(b, list) and len(a) == len(b):
        return worst((judged(x, y, tolerance, precision) for x, y in zip(a, b, strict=True)), tolerance)
    gap = replace(difference(a, b), tolerance=tolerance)
    if gap.identical or gap.incomparable or gap.nonfinite:
        return gap
    if not (isinstance(a, np.ndarray) and isinstance(b, np.ndarray) and is_float(a.dtype)):
        return gap
    known = scales and slot and getattr(scales.history.value(slot), "shape", None) == a.shape

    def scale(even: bool = False) -> Array | None:
        return (scales.evened if even else scales).of(slot) if known and scales and slot else None

    if not gap.within(tolerance):
        floor = _floor(a, b, precision, scale(), bool(scales and scales.is_probability(slot)))
        if floor and (error := _norm(b.astype(np.float64) - a) / floor) <= tolerance:
            return replace(gap, error=error)
        if not locate:
            return gap
    part = parts.find(a, b, tolerance, precision, scale, dims)
    return replace(gap, part=part, worst_at=part.worst_at) if part else gap


def judged_locally(
    record: StepRecord, inputs: Sequence[Value], expected: Sequence[Value], actual: Sequence[Value]
) -> list[Difference]:
    """Each of a node's results in two lanes, from the same inputs."""
    call = Call(CpuBackend(reference_only=True), record.node, tuple(Slot(value) for value in inputs))
    for slot, value in zip(call.outputs, expected, strict=True):
        if slot:
            slot.value, slot.present = value, True
    scales, named = Scales(History(0)), zip(call.outputs, expected, actual, strict=True)
    return [judged(a, b, record.tolerance, record.precision, scales, slot, locate=True) for slot, a, b in named]


def _floor(a: Array, b: Array, precision: Precision, scale: Array | None, probability: bool) -> float:
    """What to measure against in place of A's norm, where both lanes say "all but zero"."""
    if probability and max(np.abs(x.astype(np.float64)).max() for x in (a, b)) < 10 * _SILENT:
        return max(_norm(a), _SILENT * a.size**0.5)
    size, fp32 = (0.0 if scale is None else _norm(scale)), parts.least_noise(Precision.FP32)
    return size if _norm(a) <= fp32 * size and _norm(b) <= parts.MARGIN * parts.least_noise(precision) * size else 0.0


def _norm(values: Array) -> float:
    with np.errstate(all="ignore"):
        return float(np.linalg.norm(np.nan_to_num(values.astype(np.float64), posinf=0, neginf=0)))


def precisions(stepper: Stepper, lanes: Precision | None = None) -> dict[str, Precision]:
    """For each output, the lowest among the nodes that feed it. `lanes` takes the place of the lanes' own."""
    found, series = _precisions(stepper, lanes, {}), stepper.feeds.series
    for _ in range(stepper.lanes["a"].frames.span[-1]):  # A state brings in the precision of what made it.
        assert series
        before = found
        found = _precisions(stepper, lanes, {name: found[out] for out, name in series.carry.items() if out in found})
        if found == before:
            break
    return {name: found.get(name, stepper.precision) for name in stepper.lanes["a"].outputs}


def _precisions(stepper: Stepper, lanes: Precision | None, states: Mapping[str, Precision]) -> dict[str, Precision]:
    base, context = lanes or stepper.measurer.precision, stepper.lanes["a"].context
    found, inside = dict(states), base
    for record in stepper.last_frame:
        inside = inside.lower(stepper.own_precision(record) if lanes else record.precision)
        if not record.stack:
            node = record.node
            for name in (*node.reads, *context.get(node, ())):
                inside = inside.lower(found.get(name, inside))
            for name in node.outputs:
                found[name] = base if node.kind in SHAPE_OPS else inside
            inside = base
    return found
