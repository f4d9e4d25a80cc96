"""The requests that open a model, move through it and judge it."""

import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from onnxscope.analysis.profile import Profile, profile
from onnxscope.analysis.report import Report, conclude
from onnxscope.analysis.trace.follow import Path, follow
from onnxscope.debugger import LaneName, Run, Stepper
from onnxscope.debugger.run import Motion
from onnxscope.errors import NodeError
from onnxscope.formats.recording.playback import Playback
from onnxscope.formats.recording.schema import View
from onnxscope.model import Model, Signature
from onnxscope.tensors import Shape
from onnxscope_app.gui.session.requests import Command, Engine, Query, Rebuild, RunCommand
from onnxscope_app.gui.session.state import Setup
from onnxscope_app.job import Job

_BATCH_SECONDS = 0.05
_DRAWING_SECONDS = 0.08
"""The verdict takes every core and serves few queries, so the last step's tensors have this long to be shown first."""


@dataclass(frozen=True)
class Load(Command[Model]):
    caption, failure = "Reading the model", "Cannot open the model"
    job: Job

    def perform(self, engine: Engine) -> Model:
        model = self.job.load()
        # Cached at first use, which must not be on the GUI thread.
        _ = model.nodes, model.graph.producers, model.graph.consumers, model.graph.constants
        engine.checkpoint()
        return model


@dataclass(frozen=True)
class Infer(Query[tuple[dict[str, Signature], dict[str, Signature]]]):
    """With the model's names for its dimensions, and with the sizes that the inputs give them."""

    model: Model
    shapes: Mapping[str, Shape]

    def perform(self, engine: Engine) -> tuple[dict[str, Signature], dict[str, Signature]]:
        named = self.model.infer_signatures()
        fixed = all(named[name].shape == shape for name, shape in self.shapes.items())
        return named, named if fixed else named | self.model.infer_signatures(self.shapes)


@dataclass(frozen=True)
class Start(Rebuild[Setup | None]):
    caption, failure = "Preparing the lanes", "Cannot run the model"
    job: Job
    model: Model | None

    def perform(self, engine: Engine) -> Setup | None:
        engine.adopt(None)
        if self.model is None:
            return None
        engine.adopt(self.job.run(self.model))
        engine.send_steps()
        return Setup.of(engine.run, self.job.model_b)


@dataclass(frozen=True)
class Move(RunCommand[None]):
    motion: Callable[[Run], Motion]

    def perform(self, engine: Engine) -> None:
        engine.checkpoint()
        _follow(engine, self.motion(engine.run), engine.send_steps)


class Step(Move):
    caption, failure = "Stepping", "The step failed"


class RunOn(Move):
    caption, failure = "Running", "The run failed"


@dataclass(frozen=True)
class Change(Rebuild[None]):
    """Makes or undoes an edit. The views keep the old records until the new ones have caught up."""

    caption, failure = "Recomputing", "Cannot make the change"
    change: Callable[[Stepper], Motion]

    def perform(self, engine: Engine) -> None:
        _follow(engine, self.change(engine.stepper), lambda: engine.progress(f"step {engine.run.cursor:,}"))


class Conclude(RunCommand[Report]):
    caption, failure = "Finding the blame", "Cannot find the blame"

    def perform(self, engine: Engine) -> Report:
        end = time.monotonic() + _DRAWING_SECONDS
        while time.monotonic() < end:
            time.sleep(0.001)
            engine.checkpoint()
        report = conclude(engine.run, engine.progress)
        _ = report.fallbacks  # cached, as the banner asks at every change
        return report


class Resume(RunCommand[tuple[View | None, Report | None]]):
    """Takes a recording to where it was saved, by way of its end, so that every step and the verdict are known."""

    caption, failure = "Opening the recording", "Cannot open the recording"

    def perform(self, engine: Engine) -> tuple[View | None, Report | None]:
        run = engine.run
        assert isinstance(run, Playback)
        view, steps = run.recording.document.view, len(run.recording.records)
        deque(run.jump(steps), maxlen=0)
        deque(run.jump(min(view.cursor, steps) if view else steps), maxlen=0)
        engine.send_steps()
        return view, run.recording.report


@dataclass(frozen=True)
class Measure(RunCommand[Profile]):
    caption, failure = "Profiling", "Cannot profile the model"
    lane: LaneName
    warmup: int
    repeats: int

    def perform(self, engine: Engine) -> Profile:
        return profile(engine.stepper.lanes[self.lane], self.warmup, self.repeats, engine.progress)


@dataclass(frozen=True)
class FollowBack(RunCommand[Path]):
    caption, failure = "Following the error back", "Cannot follow it back"
    name: str
    index: Sequence[int] | None
    step: int | None

    def perform(self, engine: Engine) -> Path:
        return follow(engine.stepper, self.name, self.index, self.step, engine.checkpoint)


def _follow(engine: Engine, motion: Motion, report: Callable[[], None]) -> None:
    run, halt, reported = engine.run, "", time.monotonic()
    # Each report redraws views that cost more on a larger model, and the run waits for the GIL meanwhile.
    pause = _BATCH_SECONDS * min(1 + len(run.model.nodes) / 15_000, 4)
    try:
        run.breakpoints = engine.breakpoints
        for _ in motion:
            if time.monotonic() - reported >= pause:
                report()
                reported = time.monotonic()
            engine.checkpoint()
            run.breakpoints = engine.breakpoints
    except NodeError as error:
        halt = str(error)
    finally:
        engine.send_steps(halt)
