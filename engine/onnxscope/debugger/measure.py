"""Turns the tasks that both lanes have just run into a step record."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from onnxscope.backends import Execution
from onnxscope.debugger.flow import Task
from onnxscope.debugger.history import Call, History, Slot
from onnxscope.debugger.records import LaneRecord, StepRecord
from onnxscope.errors import NodeError
from onnxscope.tensors import Difference, Precision, Statistics, Summary, Value, difference, summarise, to_host
from onnxscope.tensors.difference import worst
from onnxscope.tensors.dtypes import round_to_half

_QUANTISED = re.compile("Quantize|Dequantize|QLinear|Integer|MatMulNBits")

Ran = tuple[Task, Execution]


class Measurer:
    """Remembers what it has measured of each slot, so that a replay after an edit measures only what changed."""

    def __init__(self, history: History, precision: Precision, node_tolerance: float | None) -> None:
        self._history = history
        self._precision = precision
        self._node_tolerance = node_tolerance
        self._summaries: dict[Slot, Summary] = {}
        self._differences: dict[tuple[Slot, Slot], Difference] = {}
        self._locals: dict[tuple[Call, Call], Difference] = {}

    def summary(self, slot: Slot) -> Summary:
        if slot not in self._summaries:
            self._summaries[slot] = summarise(self._history.value(slot))
        return self._summaries[slot]

    def difference(self, a: Slot, b: Slot) -> Difference:
        if (a, b) not in self._differences:
            self._differences[a, b] = difference(self._history.value(a), self._history.value(b))
        return self._differences[a, b]

    def record(self, index: int, a: Ran | None, b: Ran | None, failed: Task | None = None) -> StepRecord:
        """`failed` is B's task if that raised an error."""
        tasks = [ran[0] for ran in (a, b) if ran]
        task = tasks[0]
        precision = self._precision_of(task)
        tolerance = precision.node_tolerance if self._node_tolerance is None else self._node_tolerance
        edited = any(task.call and task.outputs != task.call.outputs for task in tasks)
        record = StepRecord(
            index, task.node, task.frames, self._lane(a), self._lane(b), precision, tolerance, edited=edited
        )
        other = b[0] if b else failed
        if not (a and other):
            return record

        inputs = [self.difference(x, y) for x, y in _pairs(task.inputs, other.inputs) if x.constant is None]
        record = replace(record, incoming=worst(inputs, tolerance))
        if b:
            each = [
                self.difference(x, y) if x and y else None for x, y in zip(task.outputs, other.outputs, strict=True)
            ]
            record = replace(record, differences=tuple(each), accumulated=worst(filter(None, each), tolerance))
        if task.outcome != other.outcome:
            record = replace(record, note=f"The lanes part here: A ran {task.outcome}, and B {other.outcome}.")
        fell_back = record.fell_back
        if not (task.call and other.call) or task.node.is_constant or (fell_back and self._precision is Precision.FP32):
            return record
        if b and all(incoming.identical for incoming in inputs):
            local = worst((self.difference(*pair) for pair in _pairs(task.call.outputs, other.call.outputs)), tolerance)
        else:
            local = self._local(task.call, other.call, tolerance)
        return replace(record, local=None if fell_back and local.within(tolerance) else local)

    def local_inputs(self, a: Call, b: Call) -> tuple[list[Value], list[Value]]:
        """What each lane's node is run on for the local error: A's activations, rounded, and the lane's own weights."""
        for_a, for_b = [], []
        for position, (x, y) in enumerate(zip(a.inputs, b.inputs, strict=True)):
            value = self._history.value(x)
            if x and x.constant is not None:
                for_a.append(value)
                for_b.append(self._history.value(y))
                continue
            if self._precision is Precision.FP16 and position not in a.node.sizing_inputs:
                host = to_host(value)
                value = round_to_half(host) if isinstance(host, np.ndarray) else value
            for_a.append(value)
            for_b.append(value)
        return for_a, for_b

    def _local(self, a: Call, b: Call, tolerance: float) -> Difference:
        if (a, b) not in self._locals:
            for_a, for_b = self.local_inputs(a, b)
            try:
                unchanged = self._precision is Precision.FP32
                expected = [self._history.value(slot) for slot in a.outputs] if unchanged else a.run(for_a)[0]
            except NodeError:  # Rounding made the inputs invalid, which is no fault of this node's.
                return Difference()
            try:
                self._locals[a, b] = worst(map(difference, expected, b.run(for_b)[0]), tolerance)
            except NodeError:
                self._locals[a, b] = Difference(1.0, incomparable="fails")
        return self._locals[a, b]

    def _lane(self, ran: Ran | None) -> LaneRecord | None:
        if ran is None:
            return None
        task, execution = ran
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

    def _precision_of(self, task: Task) -> Precision:
        if _QUANTISED.search(task.node.op):
            return Precision.COARSE
        precision = self._precision
        for slot in filter(None, (*task.inputs, *task.outputs)):
            if (dtype := self.summary(slot).dtype if slot.constant is None else slot.constant.dtype) is not None:
                precision = precision.lower(Precision.of(dtype))
        return precision


def _pairs(a: Sequence[Slot | None], b: Sequence[Slot | None]) -> list[tuple[Slot, Slot]]:
    return [(x, y) for x, y in zip(a, b, strict=True) if x and y]
