"""The requests that write for others. Each answers with what to tell the user, and imports its writer when needed."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from onnxscope import text
from onnxscope.analysis.extract import Case, extract
from onnxscope.analysis.report import Report
from onnxscope.errors import InputError
from onnxscope.formats.recording.schema import View
from onnxscope.inputs import Feeds
from onnxscope.model import Node
from onnxscope_app.gui.session.requests import Engine, RunCommand
from onnxscope_app.job import Job

if TYPE_CHECKING:
    from onnxscope.analysis.repair.quant.result import Point, QuantFix

_NAMED = 8


@dataclass(frozen=True)
class WriteRecording(RunCommand[str]):
    caption, failure = "Saving the recording", "Cannot save the recording"
    report: Report | None
    limit: int
    view: View
    path: Path

    def perform(self, engine: Engine) -> str:
        from onnxscope.formats.recording.save import save_recording

        return str(save_recording(engine.run, self.path, self.report, engine.progress, self.limit, self.view))


@dataclass(frozen=True)
class WriteHtml(RunCommand[str]):
    caption, failure = "Writing the report", "Cannot write the report"
    report: Report
    path: Path

    def perform(self, engine: Engine) -> str:
        from onnxscope.formats.html.page import write_html

        write_html(engine.run, self.report, self.path, engine.progress)
        return f"Wrote {self.path}. It opens in a browser, and needs no other file."


@dataclass(frozen=True)
class WriteTrace(RunCommand[str]):
    caption, failure = "Writing the trace", "Cannot write the trace"
    path: Path

    def perform(self, engine: Engine) -> str:
        from onnxscope.formats.trace import write_steps_trace

        write_steps_trace(engine.run, self.path)
        return f"Wrote {text.count(len(engine.run.records), 'step')} to {self.path}. Perfetto opens it."


@dataclass(frozen=True)
class WriteCase(RunCommand[str]):
    caption, failure = "Writing the reproducer", "Cannot write the reproducer"
    what: Case | tuple[Node, Node, int]
    """A finding's own, or the ends of a range and the iteration."""
    path: Path

    def perform(self, engine: Engine) -> str:
        from onnxscope.formats.models import write_case

        lane, what = engine.stepper.lanes["a"], self.what
        case = write_case(lambda: what if isinstance(what, Case) else extract(lane, *what, engine.progress), self.path)
        nodes = case.nodes
        some = f"{len(nodes):,} nodes, from {nodes[0]} to {nodes[-1]}," if nodes[1:] else nodes[0]
        return f"Wrote {some} to {self.path}, with the real inputs, and expected outputs from {lane.name}."


@dataclass(frozen=True)
class WriteTried(RunCommand[str]):
    caption, failure = "Writing the model", "Cannot write the model"
    path: Path

    def perform(self, engine: Engine) -> str:
        from onnxscope.analysis.tried import tried_model
        from onnxscope.formats.models import write_model

        write_model(tried_model(stepper := engine.stepper), self.path)
        written = [each for each in stepper.overrides if not each.shaders]
        left = ["Edited tensors and shaders are not in it."] * (len(written) < len(stepper.edits))
        return "\n\n".join([f"Wrote {self.path}.", *map(str, written[:_NAMED]), *left])


@dataclass(frozen=True)
class WriteFix(RunCommand[str]):
    caption, failure = "Finding a fix", "Cannot write a fix"
    job: Job
    path: Path

    def perform(self, engine: Engine) -> str:
        from onnxscope.formats.models import write_fix

        fix = write_fix(
            engine.stepper.model, _samples(engine, self.job), self.path, self.job.tolerance, engine.progress
        )
        if fix.failure:
            raise InputError(f"{fix.failure}\n\nNothing was written.")
        changes = {"Kept in fp32": [node.name for node in fix.recipe.kept], "Clamped": [*fix.recipe.clamped]}
        lists = (f"{title}: {text.some(names, _NAMED)}." for title, names in changes.items() if names)
        return "\n\n".join([f"Wrote {self.path}.", fix.headline, *lists, *fix.warnings])


@dataclass(frozen=True)
class FindRepair(RunCommand["QuantFix"]):
    caption, failure = "Mending the quantised model", "Cannot mend the model"
    job: Job
    tolerance: float | None
    max_size: int | None

    def perform(self, engine: Engine) -> QuantFix:
        from onnxscope.analysis.repair.quant.fix import find_quant_fix

        assert self.job.model_b
        given = engine.stepper.model, Job(self.job.model_b).load(), _samples(engine, self.job)
        return find_quant_fix(*given, self.tolerance, self.max_size, engine.progress, curve=True)


@dataclass(frozen=True)
class WriteRepair(RunCommand[str]):
    caption, failure = "Writing the model", "Cannot write the model"
    fix: QuantFix
    point: Point
    path: Path

    def perform(self, engine: Engine) -> str:
        from onnxscope.formats.models import write_model

        write_model(self.point.draft.proto(), self.path)
        return f"Wrote {self.path}.\n\n{self.fix.summary(self.point)}"


def _samples(engine: Engine, job: Job) -> dict[str, Feeds]:
    """All of a folder's, or else the inputs that the run has."""
    model = engine.stepper.model
    return job.all_feeds(model) if job.samples(model)[1:] else {job.label: engine.run.feeds}
