"""Moves two lanes through a model together, with a cursor that can go back."""

from __future__ import annotations

import copy
import math
import sys
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
from msgspec import Struct, structs

from onnxscope import waiting
from onnxscope.debugger.ahead import Ahead
from onnxscope.debugger.breakpoints import Breakpoint
from onnxscope.debugger.measure import Measurer
from onnxscope.debugger.records import LaneName, StepRecord
from onnxscope.debugger.run import Motion, Place, Run
from onnxscope.errors import InputError, NodeError
from onnxscope.inputs import Feeds
from onnxscope.inputs.feeds import convert
from onnxscope.lanes.flow import Task
from onnxscope.lanes.history import History, Slot
from onnxscope.lanes.lane import Edit, Lane
from onnxscope.lanes.opening import open_lanes
from onnxscope.lanes.overrides import Override
from onnxscope.lanes.scopes import Binding
from onnxscope.lanes.spec import CPU, GPU, LaneSpec
from onnxscope.model import Model, Node, Signature
from onnxscope.tensors import Difference, Precision, Summary, Value


def check_tolerance(bound: float | None) -> None:
    if bound is not None and not 0 <= bound < math.inf:
        raise InputError(f"A tolerance must be a number from 0 up, not {bound}.")


class _Passed(Struct, frozen=True):
    """A step's tasks, and how many each lane has done after it."""

    a: Task | None
    b: Task | None
    done_a: int
    done_b: int


class Stepper(Run):
    """A run that is computed as the cursor moves, and that can be edited."""

    def __init__(
        self,
        model: Model,
        feeds: Feeds,
        a: str | LaneSpec = CPU,
        b: str | LaneSpec | None = GPU,
        *,
        model_b: Model | None = None,
        memory: int = 0,
        tolerance: float | None = None,
        node_tolerance: float | None = None,
    ) -> None:
        for bound in (tolerance, node_tolerance):
            check_tolerance(bound)
        self.model = model
        self.memory = memory
        # An eighth of the budget is left for the GPU's idle buffers.
        self.history = History(memory - memory // 8, spills=True)
        specs = [LaneSpec.parse(spec) for spec in (a, b) if spec is not None]
        opened = open_lanes(model, model_b, feeds, specs, self.history, memory // 8)
        self.lanes: dict[LaneName, Lane] = dict(zip(("a", "b"), opened, strict=False))
        self.feeds = self.lanes["a"].feeds
        self.matching = self.lanes["b"].matching if "b" in self.lanes else None
        self.measurer = Measurer(self.history, node_tolerance, self.lanes)
        halved = self.matching and self.lanes["b"].can.reruns and Precision.FP16 in self.matching.precisions.values()
        self.precision = self.measurer.precision.lower(Precision.FP16 if halved else Precision.FP32)
        """Of the lanes, and of a second model in half precision."""
        self.breakpoints: list[Breakpoint] = []
        self.edits: list[Edit | Override] = []
        self._spares: dict[LaneSpec, Lane] = {}
        self.chosen_tolerance = tolerance
        self._ahead = Ahead(self.history)
        self._on_gpu = any(lane.can.needs_opengl for lane in opened)
        self._start()

    def close(self) -> None:
        for lane in self.lanes.values():
            lane.stop()
        self.history.clear()
        self.measurer.copies.clear()
        for lane in (*self.lanes.values(), *self._spares.values()):
            lane.backend.close()

    @property
    def upcoming(self) -> Node | None:
        if self.cursor < len(self.records):
            return self.records[self.cursor].node
        if self._ahead.steps:
            return self._ahead.steps[0][0].node
        return next((task.node for task in self._due() if task), None)

    @property
    def notes(self) -> list[str]:
        """On the overrides, on how the lanes' tensors were matched, and on the inputs."""
        matchings = (lane.matching for lane in self.lanes.values())
        matched = (note for matching in matchings if matching for note in matching.notes)
        return [*map(str, self.overrides), *matched, *self.feeds.notes]

    @property
    def overrides(self) -> list[Override]:
        return [edit for edit in self.edits if isinstance(edit, Override)]

    @property
    def finished(self) -> bool:
        return self.upcoming is None and not self._halt

    @property
    def last_frame(self) -> list[StepRecord]:
        """Its steps so far."""
        frame = self.records[-1].frame if self.records else 0
        return self.records[bisect_right(self.records, frame - 1, key=lambda record: record.frame) :]

    @property
    def tolerance(self) -> float:
        """For the outputs: by default that of the lowest precision met so far."""
        if self.chosen_tolerance is not None:
            return self.chosen_tolerance
        return reduce(Precision.lower, (record.precision for record in self.records), self.precision).tolerance

    # Values. `step` is the index of a record; by default, the one at the cursor.

    def value(self, name: str, lane: LaneName, step: int | None = None) -> Value:
        """An input, a weight or a result as the lane holds it, recomputed if it was dropped."""
        return self.history.value(self._find(name, lane, step).slot)

    def slot(self, name: str, lane: LaneName, step: int | None = None) -> Slot:
        return self._find(name, lane, step).slot

    def gather(self, places: Iterable[Place], tick: Callable[[], None]) -> Iterator[tuple[Place, Value]]:
        """Many values in one pass over the model, in any order. `tick` follows each node, and may raise to cancel."""
        wanted: dict[Slot, list[Place]] = {}
        for place in places:
            wanted.setdefault(self._find(*place).slot, []).append(place)
        with closing(self.history.sweep(wanted.keys())) as sweep:
            for slot in sweep:
                if slot:
                    yield from ((place, slot.value) for place in wanted[slot])
                else:
                    tick()

    def summary(self, name: str, lane: LaneName, step: int | None = None) -> Summary:
        return self.measurer.summary(self._find(name, lane, step).slot)

    def difference(self, name: str, step: int | None = None) -> Difference:
        return self.measurer.difference(self._find(name, "a", step).slot, self._find(name, "b", step).slot)

    def tasks(self, step: int) -> dict[LaneName, Task]:
        passed = self._passed[step]
        tasks: dict[LaneName, Task] = {"a": passed.a} if passed.a else {}
        if passed.b:
            tasks["b"] = passed.b
        return tasks

    def own_precision(self, record: StepRecord) -> Precision:
        """Of a step's tensors and operator, whatever the lanes compute in."""
        return self.measurer.own_precision(next(iter(self.tasks(record.index).values())))

    def during(self, span: range) -> Stepper:
        """To read, as if the series had ended with these frames. Its lanes' forks run only them."""
        view = copy.copy(self)
        view.records = self.records[: bisect_right(self.records, span[-1], key=lambda record: record.frame)]
        view.cursor, view.lanes = len(view.records), {name: lane.during(span) for name, lane in self.lanes.items()}
        view.failure = "" if view.lanes[max(view.lanes)].outputs else self.failure
        return view

    # Edits

    def edit(self, name: str, lane: LaneName, value: Any, description: str = "set", step: int | None = None) -> Motion:
        """Replaces a tensor in one lane, and returns the motion that recomputes what follows up to the cursor."""
        binding = self._find(name, lane, step)
        self.require_reruns(lane)
        old = self.measurer.summary(binding.slot)
        if old.shape is not None and not isinstance(value, list | tuple) and np.ndim(value) == 0:
            value = np.broadcast_to(value, old.shape)
        array = convert(Signature(name, old.dtype, old.shape), value)
        if binding.slot.constant is not None and isinstance(array, np.ndarray):
            slot = self.lanes[lane].constant(array)
        else:
            slot = self.lanes[lane].replacement(name, array)
        original = self.lanes[lane].original(binding.slot)
        frame = binding.frame if original is None else None
        self.edits.append(Edit(lane, name, binding.stack, slot, description, original, frame))
        return self._replay()

    def override(self, override: Override) -> Motion:
        self.edits.append(override)
        return self._replay()

    def undo(self, *edits: Edit | Override) -> Motion:
        """Takes back these edits, by default the last."""
        if not self.edits or any(edit not in self.edits for edit in edits):
            raise InputError("There is no such edit to undo.")
        for edit in edits or self.edits[-1:]:
            self.edits.remove(edit)
        return self._replay()

    def require_reruns(self, lane: LaneName) -> None:
        self._require(lane)
        if not self.lanes[lane].can.reruns:
            raise InputError(f"Lane {lane.upper()} ({self.lanes[lane].name}) cannot run again, so it cannot be edited.")

    def spare(self, spec: LaneSpec) -> Lane:
        """A third lane, which never walks the model, for an override to hand nodes to."""
        if spec not in self._spares:
            feeds = replace(self.feeds, values={}, series=None)
            (self._spares[spec],) = open_lanes(self.model, None, feeds, [spec], self.history, self.memory // 8)
        return self._spares[spec]

    def _replay(self) -> Motion:
        cursor = sys.maxsize if self.finished else self.cursor
        self._start()
        return self.jump(cursor)

    def _start(self) -> None:
        self.records: list[StepRecord] = []
        """Replaced by a new list after an edit; otherwise it only grows."""
        self.cursor = 0
        self.failure = ""
        self._halt: NodeError | None = None
        self._passed: list[_Passed] = []
        self._ahead.clear()
        for name, lane in self.lanes.items():
            lane.edits = [edit for edit in self.edits if isinstance(edit, Edit) and edit.lane == name]
            lane.override(override for override in self.overrides if override.lane == name)
            self._move(name, lane.start)

    def _step(self, sure: int) -> StepRecord | None:
        if self.cursor == len(self.records):
            ahead = self._ahead.steps
            if sure > 1 and self._on_gpu and "b" not in self.lanes and not (ahead or self._halt):
                self._run_ahead(sure)
            if ahead:
                self._keep(self.measurer.record(self.cursor, self.lanes["a"].frame, ahead[0], None))
                self._ahead.pop()
            elif self._halt:
                raise self._halt
            elif any(due := self._due()):
                self._extend(*due)
            else:
                return None
        self.cursor += 1
        return self.records[self.cursor - 1]

    def _due(self) -> tuple[Task | None, Task | None]:
        """The tasks of the next step. Lanes that have parted run alone, the deeper first, until they meet again."""
        a, b = self.lanes["a"].pending, self.lanes["b"].pending if "b" in self.lanes else None
        if a and b and a.node is b.node and a.stack == b.stack:
            return a, b
        return (None, b) if b and not (a and len(a.stack) >= len(b.stack)) else (a, None)

    def _extend(self, a: Task | None, b: Task | None) -> None:
        """An error in lane A leaves the cursor before its node. One in lane B is a result, and A goes on alone."""
        lane, failure = self.lanes["a" if a else "b"], ""
        try:
            first = (a, lane.execute()) if a else None
        except NodeError as error:
            lane.explain(error)
            raise
        try:
            second = (b, self.lanes["b"].execute()) if b else None
        except NodeError as error:
            second, failure = None, str(error)
        if b and not (first or second):
            record = StepRecord(self.cursor, b.node, b.stack, None, None, self.precision, 0.0, frame=lane.frame)
        else:
            if self._on_gpu:
                self.measurer.begin(first, second)
            record = self.measurer.record(self.cursor, lane.frame, first, second, b if failure else None)
        if failure:
            self._fail(failure)
            record = structs.replace(record, note=self.failure)
        self._pass(a, b)
        self._keep(record)
        self.measurer.copies.thin()

    def _run_ahead(self, most: int) -> None:
        """It leaves a frame's last step to `_extend`, so that no frame ends before the cursor's."""
        lane, last = self.lanes["a"], self.model.graph.nodes[-1:]
        for _ in self._ahead.turns(most):
            if not (task := lane.pending) or task.node in last:
                return
            try:
                ran = task, lane.execute()
            except NodeError as error:
                lane.explain(error)
                self._halt = error
                return
            self.measurer.begin(ran, None)
            self._ahead.add(ran)
            self._pass(task, None)

    def _keep(self, record: StepRecord) -> None:
        if self.edits:
            for name, task in self.tasks(record.index).items():
                if task.node in self.lanes[name].ways or task.outputs != task.results:
                    record = structs.replace(record, edited=True)
        self.records.append(record)

    def _pass(self, a: Task | None, b: Task | None) -> None:
        first, second = self.lanes["a"], self.lanes.get("b")
        if a:
            self._move("a", first.advance)
        if b and second and second.pending:
            self._move("b", second.advance)
        self._passed.append(_Passed(a, b, first.done, second.done if second else 0))

    def _move(self, name: LaneName, move: Callable[[], None]) -> None:
        """Finding a lane's next task can fail too: on a Loop's trip count, say."""
        try:
            move()
            # Inside a body that it does not have, lane B only borrows A's nodes, which is nothing to look at.
            while name == "b" and (lane := self.lanes[name]).matching and lane.pending and lane.pending.stack:
                with waiting.uncancelled():
                    lane.execute()
                lane.advance()
        except NodeError as error:
            if name == "a":
                self.lanes[name].explain(error)
                self._halt = error
            else:
                self._fail(str(error))

    def _fail(self, reason: str) -> None:
        self.failure = f"Lane B stops: {reason}"
        self.lanes["b"].stop()

    def _find(self, name: str, lane: LaneName, step: int | None) -> Binding:
        self._require(lane)
        cursor = self.cursor if step is None else step + 1
        last = self._passed[cursor - 1] if cursor else _Passed(None, None, 0, 0)
        done = last.done_a if lane == "a" else last.done_b
        binding = self.lanes[lane].find(name, done, self._stack(cursor))
        producer = None if binding else next((n for n in self.model.nodes.values() if name in n.outputs), None)
        if not (binding or producer):
            raise InputError(f"{self.model.name} has no tensor {name!r}.")
        if lane == "b" and self.matching and ((binding and binding.stack) or not self.lanes[lane].has(name)):
            raise InputError(f"Lane B has no tensor that matches {name!r}.")
        if not binding:
            raise InputError(f"Lane {lane.upper()} has not computed {name!r} yet: it comes from {producer}.")
        return binding
