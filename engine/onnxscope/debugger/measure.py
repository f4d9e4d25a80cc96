"""Turns the tasks that both lanes have just run into a step record."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np
from msgspec import structs

from onnxscope.backends import Execution, Placement
from onnxscope.debugger.copies import Copies
from onnxscope.debugger.records import LaneName, LaneRecord, StepRecord
from onnxscope.errors import NodeError
from onnxscope.lanes.flow import Operands, Task
from onnxscope.lanes.history import History, Slot
from onnxscope.lanes.lane import Lane
from onnxscope.lanes.matching import LARGE
from onnxscope.tensors import (
    DeviceTensor,
    Difference,
    Precision,
    Statistics,
    Summary,
    Value,
    difference,
    summarise,
    to_host,
)
from onnxscope.tensors.difference import worst
from onnxscope.tensors.value import TENSORS

Ran = tuple[Task, Execution]

_TAIL = 5e-3


class Measurer:
    """Leaves what it has measured with each slot, so that a replay after an edit measures only what changed."""

    def __init__(self, history: History, node_tolerance: float | None, lanes: Mapping[LaneName, Lane]) -> None:
        self._history = history
        self.precision = reduce(Precision.lower, (lane.backend.precision for lane in lanes.values()))
        """What the lanes compute float32 in."""
        self._node_tolerance = node_tolerance
        self._matching = lanes["b"].matching if "b" in lanes else None
        self._reruns = {name: lane.can.reruns for name, lane in lanes.items()}
        self._precisions = [lane.matching.precisions for lane in lanes.values() if lane.matching]
        self._rounded: dict[tuple[Slot, Slot], bool] = {}
        self._begun: dict[tuple[Slot, Slot], Callable[[], Difference] | None] = {}
        self.copies = Copies()

    def begin(self, a: Ran | None, b: Ran | None) -> None:
        """Sets the device to work on what their record will ask of it, and does not wait."""
        for x, y in zip(a[0].outputs, b[0].outputs, strict=True) if a and b else ():
            if x and y and isinstance(theirs := y.value, DeviceTensor) and not (y.gap and y.gap[0] is x):
                mine = self.copies.beside(x, self._history.value(x), theirs)
                if isinstance(mine, TENSORS) and mine.shape == theirs.shape:
                    self._begun[x, y] = theirs.begin_difference(mine)
        for ran in a, b:
            for slot in ran[0].outputs if ran else ():
                value = slot and not slot.summary and self.copies.of(slot, slot.value)
                if isinstance(value, DeviceTensor):
                    value.begin_statistics()

    def summary(self, slot: Slot) -> Summary:
        if not slot.summary:
            slot.summary = summarise(self.copies.of(slot, self._history.value(slot)))
        return slot.summary

    def difference(self, a: Slot, b: Slot, *, stepping: bool = False) -> Difference:
        """Only while `stepping` is A's tensor kept on B's device, as it is then soon needed there again."""
        if b.gap and b.gap[0] is a:
            return b.gap[1]
        if self._begun and (begun := self._begun.pop((a, b), None)):
            found = begun()
        else:
            mine, theirs = self._history.value(a), self._history.value(b)
            found = difference(self.copies.beside(a, mine, theirs) if stepping else mine, theirs)
        b.gap = a, found
        return found

    def record(self, index: int, frame: int, a: Ran | None, b: Ran | None, failed: Task | None = None) -> StepRecord:
        """`failed` is B's task if that raised an error."""
        first = a or b
        assert first
        task = first[0]
        if self._matching:
            b, failed = (
                (b and (self._matched(b[0]), b[1]), failed) if task.node in self._matching.nodes else (None, None)
            )
        precision = self.precision.lower(self.own_precision(task))
        tolerance = precision.node_tolerance if self._node_tolerance is None else self._node_tolerance
        local, incoming, note = None, None, ""
        if a and (other := b[0] if b else failed):
            incoming = self._worst(task.inputs, other.inputs, tolerance, inputs=True)
            fell_back = Placement.FALLBACK in (a[1].placement, b and b[1].placement)
            if not (task.call or other.call):
                if task.outcome != other.outcome:
                    note = f"The lanes part here: A ran {task.outcome}, and B {other.outcome}."
            elif not (task.node.is_constant or (fell_back and precision is Precision.FP32)):
                local = self._own_error(task, other, incoming, tolerance, ran=b is not None)
                local = None if fell_back and local and local.within(tolerance) else local
        # These come last, so that the wait for the local error has finished them.
        each = self._compare(task, b[0]) if a and b else ()
        accumulated = worst(filter(None, each), tolerance) if a and b else None
        x, y, node, stack = a and self._lane(a), b and self._lane(b), task.node, task.stack
        return StepRecord(
            index, node, stack, x, y, precision, tolerance, local, accumulated, each, incoming, note, False, frame
        )

    def _worst(self, a: Operands, b: Operands, tolerance: float, *, inputs: bool = False) -> Difference:
        """Among `inputs`, weights and constants do not count."""
        gaps = []
        for x, y in zip(a, b, strict=True):
            if x and y and not (inputs and x.constant is not None):
                gaps.append(self.difference(x, y, stepping=inputs))
        return worst(gaps, tolerance)

    def _own_error(self, a: Task, b: Task, incoming: Difference, tolerance: float, *, ran: bool) -> Difference | None:
        # Unless one lane can run the node on the other's inputs, error that came in cannot be told from its own.
        separable = b.call and (self._reruns["b"] or (a.call and self._reruns["a"]))
        if not (separable or incoming.within(tolerance)):
            return None
        # A dump is judged on its own inputs, and kernels may differ in what they make of a NaN that has come in.
        if not self._reruns["b"] and incoming.nonfinite:
            return None
        if not b.call or (ran and incoming.identical):
            local = self._worst(a.results, b.results, tolerance)
        else:
            local = (self._looked_up(a, b) if ran else None) or self._local(a, b, tolerance)
        if a.node.kind == "Sigmoid" and not local.within(tolerance):  # Kernels give its tail no relative accuracy.
            local = replace(local, error=min(local.error, local.max_abs / _TAIL))
        return local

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
        return [self._history.value(slot) for slot in a.results]

    def _only_rounded(self, a: Slot, b: Slot, rounding: Precision) -> bool:
        """B's is A's rounded, where both are made from weights alone. Such may be large, and is read in every frame."""
        if not (a.call and a.call.node.static and self._reruns["b"] and self.summary(b).dtype == np.float32):
            return False
        found = self.summary(b).statistics
        if not found or found.count < LARGE or found.nonfinite or self.difference(a, b).incomparable:
            return False
        if (a, b) not in self._rounded:
            mine, theirs = (to_host(self._history.value(slot)).reshape(-1) for slot in (a, b))
            blocks = (slice(start, start + LARGE) for start in range(0, mine.size, LARGE))
            self._rounded[a, b] = all(np.array_equal(rounding.narrow(mine[at]), theirs[at]) for at in blocks)
        return self._rounded[a, b]

    def _looked_up(self, a: Task, b: Task) -> Difference | None:
        """The local error of a Gather from such a table, which need not run again: its own result is A's, rounded."""
        rounding = self._rounding(a)
        if not (a.node.kind == "Gather" and rounding.narrows and len(a.inputs) == 2):
            return None
        (x, i), (y, j) = a.inputs, b.inputs
        if not (x and y and i and j and x.constant is None and self._only_rounded(x, y, rounding)):
            return None
        mine, theirs = (to_host(self._history.value(task.results[0])) for task in (a, b))
        return difference(rounding.narrow(mine), theirs) if self.difference(i, j).identical else None

    def _rounding(self, task: Task) -> Precision:
        """What a node's activations are rounded to for its local error."""
        stretch = self._matching.precisions.get(task.node) if self._matching and self._reruns["b"] else None
        return Precision.FP16 if stretch is Precision.FP16 else self.precision

    def _local(self, a: Task, b: Task, tolerance: float) -> Difference:
        assert b.call
        if not (b.call.local and b.call.local[0] == a.results):
            for_a, for_b = self.local_inputs(a, b)
            try:
                expected = self.expected(a, for_a)
            except NodeError:  # The inputs are invalid as they now are, which is no fault of this node's.
                return Difference()
            if any(isinstance(slot.value, DeviceTensor) for slot in filter(None, b.call.outputs)):
                for_b = list(map(self.copies.of, a.inputs, for_b))
                expected = list(map(self.copies.of, a.results, expected))
            try:
                b.call.local = a.results, worst(map(difference, expected, b.call.run(for_b)[0]), tolerance)
            except NodeError:
                b.call.local = a.results, Difference(1.0, incomparable="fails")
        return b.call.local[1]

    def _compare(self, a: Task, b: Task) -> tuple[Difference | None, ...]:
        """Their outputs. Two host arrays that hold the same get one summary."""
        each: list[Difference | None] = []
        for x, y in zip(a.outputs, b.outputs, strict=True):
            each.append(gap := self.difference(x, y, stepping=True) if x and y else None)
            if x and y and gap and gap.identical and isinstance(y.value, np.ndarray):
                summary = self.summary(x)
                if summary.dtype == y.value.dtype:
                    y.summary = summary
        return tuple(each)

    def _matched(self, task: Task) -> Task:
        """B's task without the outputs that it only borrowed."""
        assert self._matching
        named = zip(task.node.outputs, task.outputs, strict=True)
        return structs.replace(
            task, outputs=tuple(slot if name in self._matching.tensors else None for name, slot in named)
        )

    def _lane(self, ran: Ran) -> LaneRecord:
        task, execution = ran
        if (timing := execution.timing.settled()) is not execution.timing:
            execution = structs.replace(execution, timing=timing)
        outputs, made = [], []
        for slot in task.outputs:
            outputs.append(summary := self.summary(slot) if slot else None)
            if summary and (found := summary.statistics) and found.first_nonfinite_at is not None:
                made.append(found)
        record = LaneRecord(execution, tuple(outputs))
        if not (made and task.call) or task.node.is_constant:
            return record
        given = self._statistics(slot for slot in task.inputs if slot and slot.droppable)
        return structs.replace(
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
        for slot in filter(None, task.inputs + task.outputs):
            holder = slot.constant if slot.constant is not None else slot.value if slot.present else self.summary(slot)
            dtype = getattr(holder, "dtype", None)
            if dtype is not None and dtype.itemsize < 4:
                precision = precision.lower(Precision.of(dtype))
        return precision
