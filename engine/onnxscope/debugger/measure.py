"""Turns the tasks that both lanes have just run into a step record."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce

import numpy as np

from onnxscope.backends import Execution, Placement
from onnxscope.debugger.records import LaneName, LaneRecord, StepRecord
from onnxscope.errors import NodeError
from onnxscope.lanes.flow import Task
from onnxscope.lanes.history import History, Slot
from onnxscope.lanes.lane import Lane
from onnxscope.tensors import Difference, Precision, Statistics, Summary, Value, difference, summarise, to_host
from onnxscope.tensors.difference import worst

Ran = tuple[Task, Execution]

_TAIL = 5e-3
_LARGE = 1 << 16


class Measurer:
    """Remembers what it has measured of each slot, so that a replay after an edit measures only what changed."""

    def __init__(self, history: History, node_tolerance: float | None, lanes: Mapping[LaneName, Lane]) -> None:
        self._history = history
        self.precision = reduce(Precision.lower, (lane.backend.precision for lane in lanes.values()))
        """What the lanes compute float32 in."""
        self._node_tolerance = node_tolerance
        self._matching = lanes["b"].matching if "b" in lanes else None
        self._reruns = {name: lane.can.reruns for name, lane in lanes.items()}
        self._precisions = [lane.matching.precisions for lane in lanes.values() if lane.matching]
        self._summaries: dict[Slot, Summary] = {}
        self._differences: dict[tuple[Slot, Slot], Difference] = {}
        self._rounded: dict[tuple[Slot, Slot], bool] = {}
        self._locals: dict[Hashable, Difference] = {}

    def summary(self, slot: Slot) -> Summary:
        if slot not in self._summaries:
            self._summaries[slot] = summarise(self._history.value(slot))
        return self._summaries[slot]

    def difference(self, a: Slot, b: Slot) -> Difference:
        if (a, b) not in self._differences:
            self._differences[a, b] = difference(self._history.value(a), self._history.value(b))
        return self._differences[a, b]

    def record(self, index: int, frame: int, a: Ran | None, b: Ran | None, failed: Task | None = None) -> StepRecord:
        """`failed` is B's task if that raised an error."""
        task = next(ran[0] for ran in (a, b) if ran)
        edited = any(ran[0].outputs != _results(ran[0]) for ran in (a, b) if ran)
        if self._matching and task.node not in self._matching.nodes:
            b = failed = None
        b = b and (self._matched(b[0]), b[1])
        if a and b:
            self._share_summaries(_pairs(task.outputs, b[0].outputs))
        precision = self.precision.lower(self.own_precision(task))
        tolerance = precision.node_tolerance if self._node_tolerance is None else self._node_tolerance
        lanes = self._lane(a), self._lane(b)
        record = partial(
            StepRecord, index, task.node, task.stack, *lanes, precision, tolerance, edited=edited, frame=frame
        )
        other = b[0] if b else failed
        if not (a and other):
            return record()

        inputs = [self.difference(x, y) for x, y in _pairs(task.inputs, other.inputs) if x.constant is None]
        made = zip(task.outputs, other.outputs, strict=True) if b else ()
        each = tuple(self.difference(x, y) if x and y else None for x, y in made)
        accumulated = worst(filter(None, each), tolerance) if b else None
        record = partial(record, incoming=worst(inputs, tolerance), differences=each, accumulated=accumulated)
        if not (task.call or other.call) and task.outcome != other.outcome:
            record = partial(record, note=f"The lanes part here: A ran {task.outcome}, and B {other.outcome}.")
        fell_back = any(lane and lane.execution.placement is Placement.FALLBACK for lane in lanes)
        if not (task.call or other.call) or task.node.is_constant or (fell_back and precision is Precision.FP32):
            return record()
        # Unless one lane can run the node on the other's inputs, error that came in cannot be told from its own.
        separable = other.call and (self._reruns["b"] or (task.call and self._reruns["a"]))
        if not (separable or all(incoming.within(tolerance) for incoming in inputs)):
            return record()
        # A dump is judged on its own inputs, and kernels may differ in what they make of a NaN that has come in.
        if not self._reruns["b"] and any(incoming.nonfinite for incoming in inputs):
            return record()
        if not other.call or (b and all(incoming.identical for incoming in inputs)):
            local = worst((self.difference(*pair) for pair in _pairs(_results(task), _results(other))), tolerance)
        else:
            local = self._local(task, other, tolerance)
        if task.node.kind == "Sigmoid" and not local.within(tolerance):  # Kernels give its tail no relative accuracy.
            local = replace(local, error=min(local.error, local.max_abs / _TAIL))
        return record(local=None if fell_back and local.within(tolerance) else local)

    def local_inputs(self, a: Task, b: Task) -> tuple[list[Value], list[Value]]:
        """What each lane's node is run on for the local error: the lane's own weights, and A's activations, rounded.

        If lane B cannot run again, they are B's activations.
        """
        for_a, for_b, rounding = [], [], self._rounding(a)
        narrowed = [position for task in (a, b) if task.call for position in task.call.narrowed]
        for position, (x, y) in enumerate(zip(a.inputs, b.inputs, strict=True)):
            if x and x.constant is not None:  # A node that another lane runs has that lane's weights.
                for_a.append(self._history.value((a.call or a).inputs[position]))
                for_b.append(self._history.value((b.call or b).inputs[position]))
                continue
            value = self._history.value(x if self._reruns["b"] else y)
            if rounding.narrows and x and y and self._only_rounded(x, y, rounding):
                value = self._history.value(y)
            elif rounding.narrows and position not in a.node.sizing_inputs:
                host = to_host(value)
                if isinstance(host, np.ndarray):
                    value = rounding.narrow(host)
                    if position in narrowed and np.isinf(value).any():  # No earlier node overflowed: this one does.
                        value = host
            if isinstance(value, np.ndarray) and x and not self._reruns["b"]:  # A dump may have other types.
                with np.errstate(all="ignore"):
                    value = value.astype(self.summary(x).dtype or value.dtype, copy=False)
            for_a.append(value)
            for_b.append(value)
        return for_a, for_b

    def expected(self, a: Task, inputs: Sequence[Value]) -> Sequence[Value]:
        """A's results on its local inputs."""
        if a.call and (self._rounding(a).narrows or not self._reruns["b"]):
            return a.call.run(inputs)[0]
        return [self._history.value(slot) for slot in _results(a)]

    def _only_rounded(self, a: Slot, b: Slot, rounding: Precision) -> bool:
        """B's is A's rounded, where both are made from weights alone. Such may be large, and is read in every frame."""
        if not (a.call and a.call.node.static and self._reruns["b"] and isinstance(b.value, np.ndarray)):
            return False
        if b.value.dtype != np.float32 or b.value.size < _LARGE:
            return False
        if (a, b) not in self._rounded:
            mine = to_host(self._history.value(a))
            self._rounded[a, b] = bool(np.isfinite(b.value).all()) and np.array_equal(rounding.narrow(mine), b.value)
        return self._rounded[a, b]

    def _rounding(self, task: Task) -> Precision:
        """What a node's activations are rounded to for its local error."""
        stretch = self._matching.precisions.get(task.node) if self._matching and self._reruns["b"] else None
        return Precision.FP16 if stretch is Precision.FP16 else self.precision

    def _local(self, a: Task, b: Task, tolerance: float) -> Difference:
        assert b.call
        key = (*_results(a), b.call)
        if key not in self._locals:
            for_a, for_b = self.local_inputs(a, b)
            try:
                expected = self.expected(a, for_a)
            except NodeError:  # The inputs are invalid as they now are, which is no fault of this node's.
                return Difference()
            try:
                self._locals[key] = worst(map(difference, expected, b.call.run(for_b)[0]), tolerance)
            except NodeError:
                self._locals[key] = Difference(1.0, incomparable="fails")
        return self._locals[key]

    def _share_summaries(self, pairs: Iterable[tuple[Slot, Slot]]) -> None:
        """Two host arrays that hold the same are measured once."""
        for a, b in pairs:
            if self.difference(a, b).identical and isinstance(b.value, np.ndarray):
                summary = self.summary(a)
                if summary.dtype == b.value.dtype:
                    self._summaries[b] = summary

    def _matched(self, task: Task) -> Task:
        """B's task without the outputs that it only borrowed."""
        if self._matching is None:
            return task
        named = zip(task.node.outputs, task.outputs, strict=True)
        return replace(task, outputs=tuple(slot if name in self._matching.tensors else None for name, slot in named))

    def _lane(self, ran: Ran | None) -> LaneRecord | None:
        if ran is None:
            return None
        task, execution = ran
        if (timing := execution.timing.settled()) is not execution.timing:
            execution = execution._replace(timing=timing)
        record = LaneRecord(execution, tuple(self.summary(slot) if slot else None for slot in task.outputs))
        made = self._statistics(task.outputs)
        if not task.call or task.node.is_constant or not any(output.nonfinite for output in made):
            return record
        given = self._statistics(slot for slot in task.inputs if slot and slot.droppable)
        return replace(
            record,
            new_nan=any(output.nans for output in made) and not any(operand.nans for operand in given),
            new_inf=any(output.infs for output in made) and not any(operand.infs for operand in given),
        )

    def _statistics(self, slots: Iterable[Slot | None]) -> list[Statistics]:
        return [statistics for slot in slots if slot and (statistics := self.summary(slot).statistics)]

    def own_precision(self, task: Task) -> Precision:
        if task.node.is_quantised:
            return Precision.COARSE
        precision = Precision.FP32
        for stretches in self._precisions:
            precision = precision.lower(stretches.get(task.node, Precision.FP32))
        for slot in filter(None, (*task.inputs, *task.outputs)):
            dtype = self.summary(slot).dtype if slot.constant is None else slot.constant.dtype
            if dtype is not None and dtype.itemsize < 4:
                precision = precision.lower(Precision.of(dtype))
        return precision


def _pairs(a: Sequence[Slot | None], b: Sequence[Slot | None]) -> list[tuple[Slot, Slot]]:
    return [(x, y) for x, y in zip(a, b, strict=True) if x and y]


def _results(task: Task) -> tuple[Slot | None, ...]:
    """What the node itself gave, whatever the user has put in their place."""
    return task.call.outputs if task.call else task.outputs
