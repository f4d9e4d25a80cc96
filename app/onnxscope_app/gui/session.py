"""The debugger as the GUI thread sees it: commands go to the worker, and records come back."""

from __future__ import annotations

import time
from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import TypeVar

from PySide6.QtCore import QObject, Signal

from onnxscope.analysis.findings import Finding
from onnxscope.analysis.profile import Profile, profile
from onnxscope.analysis.report import Report, conclude
from onnxscope.debugger import Breakpoint, LaneName, Stepper, StepRecord
from onnxscope.debugger.stepper import Motion
from onnxscope.errors import NodeError
from onnxscope.lanes.spec import CPU, LaneSpec
from onnxscope.model import Model, Node, Signature
from onnxscope_app.gui import opengl
from onnxscope_app.gui.activities import BLAMING, EDITING, LOADING, PREPARING, PROFILING, RUNNING, STEPPING, Activity
from onnxscope_app.gui.motions import Move
from onnxscope_app.gui.record_index import RecordIndex
from onnxscope_app.gui.state import Position, Setup
from onnxscope_app.gui.worker import Worker, describe
from onnxscope_app.job import Job

T = TypeVar("T")

_BATCH_SECONDS = 0.05
_INFERRED_NODES = 10_000
"""Shape inference holds the GIL, and would freeze the window on more. Larger models get their shapes as they run."""


class Session(QObject):
    """Its attributes belong to the GUI thread. Of them, the worker reads only the tuple of breakpoints."""

    loaded = Signal()
    """There is a new model, or none."""
    started = Signal()
    """`setup` has changed, and no step has run."""
    inferred = Signal(object)
    moved = Signal()
    """The records or the cursor have changed."""
    stopped = Signal()
    recomputed = Signal()
    concluded = Signal()
    profiled = Signal(object)
    changed = Signal()
    """Follows each of the above, and every change of activity."""
    failed = Signal(str, object)

    def __init__(self, job: Job, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self.worker = Worker()
        self.job = _runnable(job)
        self.model: Model | None = None
        self.progress = ""
        self._queue: deque[Activity] = deque()
        self._generation = 0
        """Counts openings and restarts, so that late answers about an earlier one are ignored."""
        self._breakpoints: tuple[Breakpoint, ...] = ()
        self._inferred: Model | None = None
        self.worker.waits.connect(self._tell)
        self._forget()

    @property
    def activity(self) -> Activity | None:
        return self._queue[0] if self._queue else None

    @property
    def current(self) -> StepRecord | None:
        return self.records[self.position.cursor - 1] if self.position.cursor else None

    @property
    def can_move(self) -> bool:
        """Steps may queue behind one another, but not behind long work that the user asked for."""
        return self.setup is not None and all(activity in (STEPPING, BLAMING) for activity in self._queue)

    @property
    def recorded(self) -> bool:
        return self.model is not None and self.model.recorded

    @property
    def can_compute(self) -> bool:
        return self.can_move and not self.recorded

    @property
    def findings(self) -> list[Finding]:
        """The blame first."""
        report = self.report
        return [*report.findings, *filter(None, [report.amplified]), *report.harmless] if report else []

    @property
    def notes(self) -> Sequence[str]:
        return self.report.notes if self.report else (*self.setup.notes, *self.setup.warnings) if self.setup else ()

    @property
    def compares(self) -> bool:
        return "b" in self.setup.labels if self.setup else self.job.b is not None

    @property
    def verdict_due(self) -> bool:
        return self.position.finished and self.compares and not self.report and not self._queue

    def finding_at(self, record: StepRecord) -> Finding | None:
        """Every node of a finding has it, in the iteration that it is about."""
        mine = (each for each in self.findings if record.node in each.nodes)
        return next((each for each in mine if self.records[each.step].frames == record.frames), None)

    def steps_of(self, node: Node) -> Sequence[int]:
        return self._index.steps.get(node, ())

    def nearest_step(self, node: Node) -> int | None:
        """Its last step up to the cursor, or else its first beyond."""
        steps = self.steps_of(node)
        return steps[max(bisect_left(steps, self.position.cursor) - 1, 0)] if steps else None

    def open(self, job: Job) -> None:
        """If the file cannot be read, the model that was open stays."""

        def load() -> Model:
            model = job.load()
            # Cached at first use, which must not be on the GUI thread.
            _ = model.nodes, model.graph.producers, model.graph.consumers, model.graph.constants
            self.worker.checkpoint()
            return model

        self.worker.interrupt()
        self._perform(LOADING, load, lambda model: self._show(model, job), lasting=True)

    def close(self) -> None:
        self._show(None, self.job)

    def restart(self, job: Job | None = None, *, run: bool = False) -> None:
        """From the first node, with the inputs read again and no edits."""
        self.job = job = _runnable(job or self.job)
        if model := self.model:
            job.protect(model)
        self._generation += 1
        self._forget()
        if LOADING not in self._queue:
            self.worker.interrupt()
        self.started.emit()

        def start() -> tuple[Setup, Position] | None:
            with self.worker.replacing_run():
                self.worker.adopt(None)
                if model is None:
                    return None
                self.worker.adopt(stepper := job.stepper(model))
                return Setup.of(stepper, job.model_b), Position.of(stepper)

        self._perform(PREPARING, start, lambda started: self._start(started, run))
        if model and model is not self._inferred and len(model.nodes) <= _INFERRED_NODES:
            self._inferred = model
            self.worker.submit(model.infer_signatures, lambda found: self._infer(model, found))

    def move(self, move: Move, activity: Activity = STEPPING) -> None:
        self._yield_to_user()
        generation = self._generation
        self._perform(activity, lambda: self._drive(move, generation), self._conclude_if_due)

    def edit(self, change: Move) -> None:
        """`change` makes or undoes an edit, and returns the motion that recomputes what follows."""
        self._yield_to_user()
        generation = self._generation
        self._perform(EDITING, lambda: self._replay(change, generation), self._conclude_if_due)

    def conclude(self) -> None:
        def blame() -> Report:
            report = conclude(self.worker.require(), self._reporter())
            _ = report.fallbacks  # cached, as the banner asks at every change
            return report

        self._perform(BLAMING, blame, self._conclude)

    def work(
        self, activity: Activity, task: Callable[[Stepper, Callable[[str], None]], T], done: Callable[[T], object]
    ) -> None:
        """`task` is given a function to report its progress with, which raises once it is cancelled."""
        self._perform(activity, lambda: task(self.worker.require(), self._reporter()), done)

    def start_profile(self, lane: LaneName, warmup: int, repeats: int) -> None:
        def measure() -> Profile:
            return profile(self.worker.require().lanes[lane], warmup, repeats, self._reporter())

        self._yield_to_user()
        self._perform(PROFILING, measure, self.profiled.emit)

    def pause(self) -> None:
        if self.activity is PREPARING:
            self.problem = "The lanes' start was cancelled. Restart, or choose another lane."
        self.worker.interrupt()

    def set_breakpoints(self, breakpoints: Iterable[Breakpoint]) -> None:
        """Takes effect at the next node, also in a run that is under way."""
        self._breakpoints = tuple(breakpoints)

    def _forget(self) -> None:
        self.setup: Setup | None = None
        self.position = Position()
        self.problem = ""
        """Why the model cannot run at all."""
        self._start_records([], RecordIndex())

    def _start_records(self, records: list[StepRecord], index: RecordIndex) -> None:
        self.records: list[StepRecord] = records
        self.suspects: dict[Node, StepRecord] = index.suspects
        """Each suspect node's first suspect step."""
        self.fallbacks: set[Node] = index.fallbacks
        self.report: Report | None = None
        self._index: RecordIndex = index

    def _yield_to_user(self) -> None:
        """Blame starts by itself, so it gives way to whatever the user asks for."""
        if self.activity is BLAMING:
            self.worker.interrupt()

    def _perform(
        self, activity: Activity, work: Callable[[], T], done: Callable[[T], object], *, lasting: bool = False
    ) -> None:
        """Unless it is `lasting`, its answer is ignored after a restart."""
        generation = self._generation

        def guarded() -> T:
            try:
                return work()
            finally:
                self.worker.post(self._finish)

        def answer(result: T) -> None:
            if lasting or generation == self._generation:
                done(result)
                self.changed.emit()

        def fail(error: Exception) -> None:
            if lasting or generation == self._generation:
                if activity is PREPARING:
                    self.problem = describe(error)
                self.changed.emit()
                self.failed.emit(activity.failure, error)

        self._queue.append(activity)
        self.worker.submit(guarded, answer, fail)
        self.changed.emit()

    def _finish(self) -> None:
        self._queue.popleft()
        self._tell("")

    def _tell(self, progress: str) -> None:
        self.progress = progress
        self.changed.emit()

    def _show(self, model: Model | None, job: Job) -> None:
        self.model, self.job, self._inferred = model, job, None
        self._forget()
        self.loaded.emit()
        self.restart()

    def _infer(self, model: Model, signatures: dict[str, Signature]) -> None:
        if model is self.model:
            self.inferred.emit(signatures)

    def _start(self, start: tuple[Setup, Position] | None, run: bool) -> None:
        if start:
            (self.setup, self.position), self.problem = start, ""
            self.started.emit()
            if run:
                self.move(Stepper.run, RUNNING)

    def _if_current(self, generation: int, receiver: Callable[..., None], *arguments: object) -> None:
        if generation == self._generation:
            receiver(*arguments)
            self.changed.emit()

    def _advance(self, records: list[StepRecord], position: Position) -> None:
        self.records += records
        self.position = position
        self._index.add(records)
        self.moved.emit()

    def _stop(self, records: list[StepRecord], position: Position) -> None:
        self._advance(records, position)
        self.stopped.emit()

    def _replace(self, records: list[StepRecord], index: RecordIndex, position: Position) -> None:
        self._start_records(records, index)
        self._advance([], position)
        self.recomputed.emit()

    def _conclude_if_due(self, _: None) -> None:
        if self.verdict_due:
            self.conclude()

    def _conclude(self, report: Report) -> None:
        self.report = report
        self.concluded.emit()

    # On the worker thread

    def _drive(self, move: Move, generation: int) -> None:
        self.worker.checkpoint()
        stepper = self.worker.require()
        sent, halt = len(stepper.records), ""

        def send(receiver: Callable[[list[StepRecord], Position], None]) -> None:
            nonlocal sent
            self.worker.post(self._if_current, generation, receiver, stepper.records[sent:], Position.of(stepper, halt))
            sent = len(stepper.records)

        try:
            self._follow(stepper, move(stepper), lambda: send(self._advance))
        except NodeError as error:
            halt = str(error)
        finally:
            send(self._stop)

    def _replay(self, change: Move, generation: int) -> None:
        """The views keep the old records until the new ones have caught up."""
        stepper = self.worker.require()
        before, halt = stepper.records, ""
        try:
            with self.worker.replacing_run():
                self._follow(stepper, change(stepper), lambda: self.worker.post(self._tell, f"step {stepper.cursor:,}"))
        except NodeError as error:
            halt = str(error)
        finally:
            if stepper.records is not before:
                records, position = stepper.records[:], Position.of(stepper, halt)
                self.worker.post(self._if_current, generation, self._replace, records, RecordIndex(records), position)

    def _follow(self, stepper: Stepper, motion: Motion, report: Callable[[], None]) -> None:
        # Each report redraws views that cost more on a larger model, and the run waits for the GIL meanwhile.
        due = _every(_BATCH_SECONDS * min(1 + len(stepper.model.nodes) / 15_000, 4))
        stepper.breakpoints = list(self._breakpoints)
        for _ in motion:
            if due():
                report()
            self.worker.checkpoint()
            stepper.breakpoints = list(self._breakpoints)

    def _reporter(self) -> Callable[[str], None]:
        due = _every(2 * _BATCH_SECONDS)

        def report(progress: str) -> None:
            if due():
                self.worker.post(self._tell, progress)
            self.worker.checkpoint()

        return report


def _every(seconds: float) -> Callable[[], bool]:
    last = time.monotonic()

    def due() -> bool:
        nonlocal last
        if time.monotonic() - last < seconds:
            return False
        last = time.monotonic()
        return True

    return due


def _runnable(job: Job) -> Job:
    """Without OpenGL 4.3 the CPU takes lane A, and a GPU lane B is left out unless it has a second model."""
    a, b = (None if needs_missing_opengl(name) else name for name in (job.a, job.b))
    return replace(job, a=a or CPU, b=b or (CPU if job.model_b else None))


def needs_missing_opengl(lane: LaneSpec | None) -> bool:
    return lane is not None and lane.can.needs_opengl and bool(opengl.unavailable())
