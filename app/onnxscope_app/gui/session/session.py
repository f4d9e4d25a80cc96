"""Commands go to the worker, and what comes back goes into the mirror."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from PySide6.QtCore import QTimer, Signal

from onnxscope.debugger import Run
from onnxscope.lanes.spec import CPU, LaneSpec
from onnxscope.model import Model
from onnxscope_app.gui import opengl
from onnxscope_app.gui.session.commands import (
    Change,
    Conclude,
    FollowBack,
    Infer,
    Load,
    Measure,
    Move,
    Resume,
    RunOn,
    Start,
    Step,
)
from onnxscope_app.gui.session.mirror import Mirror
from onnxscope_app.gui.session.requests import Command, RunCommand
from onnxscope_app.gui.session.state import Setup
from onnxscope_app.gui.session.step_log import Batch
from onnxscope_app.gui.session.worker import Worker, describe
from onnxscope_app.job import Job

T = TypeVar("T")

_INFERRED_NODES = 10_000
"""Shape inference holds the GIL, and would freeze the window on more. Larger models get their shapes as they run."""
_INFERENCE_LAG_MS = 150
"""For the same reason it begins only once the graph and the first tensor have had time to be drawn."""


class Session(Mirror):
    failed = Signal(str, object)

    def __init__(self, job: Job) -> None:
        super().__init__(Worker())
        self.job = _runnable(job)
        self.progress = ""
        self.problem = ""
        """Why the model cannot run at all."""
        self._inference = QTimer(self, singleShot=True, interval=_INFERENCE_LAG_MS)
        self._inference.timeout.connect(self._ask_for_shapes)
        self.worker.sent.connect(self._receive)
        self.worker.ended.connect(self._end)

    @property
    def busy(self) -> bool:
        return self.worker.busy or self._inference.isActive()

    @property
    def commands(self) -> list[Command[Any]]:
        return self.worker.waiting(Command)

    @property
    def activity(self) -> Command[Any] | None:
        return next(iter(self.commands), None)

    @property
    def can_move(self) -> bool:
        """Steps may queue behind one another, but not behind long work that the user asked for."""
        return self.setup is not None and all(isinstance(command, Step | Conclude) for command in self.commands)

    @property
    def can_compute(self) -> bool:
        return self.can_move and not self.recorded

    @property
    def verdict_due(self) -> bool:
        return self.position.finished and self.compares and not self.report and not self.activity

    def open(self, job: Job, then: Callable[[], None] = lambda: None) -> None:
        """If the file cannot be read, the model that was open stays."""

        def show(model: Model) -> None:
            self._open(job, model)
            then()

        self.pause()
        self.perform(Load(job), show)

    def close(self) -> None:
        self._open(self.job, None)

    def change(self, job: Job) -> None:
        """Restarts with other lanes or limits, and runs back to the cursor."""
        cursor, finished = self.position.cursor, self.position.finished
        if cursor:
            self.retracing.emit()
        self.restart(job, then=RunOn(Run.finish if finished else lambda run: run.jump(cursor)) if cursor else None)

    def restart(self, job: Job | None = None, then: Move | Resume | None = None) -> None:
        """From the first node, with the inputs read again and no edits."""
        self.job, self.problem = _runnable(job or self.job), ""
        if self.model:
            self.job.protect(self.model)
        self.worker.forget(RunCommand)
        self._empty()
        self._set_up(None)
        self.moved.emit()
        self.perform(Start(self.job, self.model), partial(self._start, then))

    def move(self, command: Move | Change, refused: Callable[[Exception], object] | None = None) -> None:
        self._yield_to_user()
        self.perform(command, self._conclude_if_due, refused)

    def follow_back(self, command: FollowBack) -> None:
        self._yield_to_user()
        self.perform(command, self.show_path)

    def conclude(self) -> None:
        self.perform(Conclude(), self._conclude)

    def start_profile(self, command: Measure) -> None:
        self._yield_to_user()
        self.perform(command, partial(self._take_profile, command.lane))

    def pause(self) -> None:
        if isinstance(self.activity, Start):
            self.problem = "The lanes' start was cancelled. Restart, or choose another lane."
        self.worker.interrupt()

    def perform(
        self, command: Command[T], done: Callable[[T], object], refused: Callable[[Exception], object] | None = None
    ) -> None:
        """`refused` takes the place of the message about an error."""

        def answer(result: T) -> None:
            done(result)
            self.changed.emit()

        def fail(error: Exception) -> None:
            if isinstance(command, Start):
                self.problem = describe(error)
                self._inference.start()
            self.changed.emit()
            (refused or partial(self.failed.emit, command.failure))(error)

        self.worker.ask(command, answer, fail)
        self.changed.emit()

    def _yield_to_user(self) -> None:
        """Blame starts by itself, so it gives way to whatever the user asks for."""
        if isinstance(self.activity, Conclude):
            self.worker.interrupt()

    def _open(self, job: Job, model: Model | None) -> None:
        self.job = job
        self._inference.stop()
        self.worker.forget(Infer)
        self._show(model)
        self.restart(then=Resume() if self.recorded else None)

    def _start(self, then: Move | Resume | None, setup: Setup | None) -> None:
        self.problem = ""
        self._set_up(setup)
        self._inference.start()
        if setup and isinstance(then, Move):
            self.move(then)
        elif setup and isinstance(then, Resume):
            self.perform(then, self._resume)

    def _ask_for_shapes(self) -> None:
        if self.model and len(self.model.nodes) <= _INFERRED_NODES:
            shapes = {name: array.shape for name, array in self.setup.inputs.items()} if self.setup else {}
            self.worker.ask(Infer(self.model, shapes), self._infer)

    def _receive(self, news: Batch | str) -> None:
        if isinstance(news, Batch):
            self._advance(news)
        else:
            self.progress = news
        self.changed.emit()

    def _end(self, command: Command[Any]) -> None:
        if isinstance(command, Move | Change):
            (self.stopped if isinstance(command, Move) else self.recomputed).emit()
        self._receive("")

    def _conclude_if_due(self, _: None) -> None:
        if self.verdict_due:
            self.conclude()


def _runnable(job: Job) -> Job:
    """Without OpenGL 4.3 the CPU takes lane A, and a GPU lane B is left out unless it has a second model."""
    a, b = (None if needs_missing_opengl(name) else name for name in (job.a, job.b))
    return replace(job, a=a or CPU, b=b or (CPU if job.model_b else None))


def needs_missing_opengl(lane: LaneSpec | None) -> bool:
    return lane is not None and lane.can.needs_opengl and bool(opengl.unavailable())
