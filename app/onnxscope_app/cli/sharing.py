"""The options of `compare` that write its result for someone else, or for another machine."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from onnxscope.errors import InputError
from onnxscope_app.cli.options import path

if TYPE_CHECKING:
    from onnxscope.analysis.report import Report
    from onnxscope.debugger import Run
    from onnxscope_app.job import Job

trace = path("--trace", help="Also write the times as a Chrome trace, for Perfetto.")


@dataclass(frozen=True)
class Sharing:
    html: Path | None
    trace: Path | None
    record: Path | None
    limit: str

    def check(self, job: Job, *, recorded: bool) -> None:
        """Before the run, which may be long."""
        from onnxscope.lanes import budget

        budget.parse(self.limit, "--record-limit")
        if recorded and (job.tolerance, job.node_tolerance) != (None, None):
            raise InputError("A recording keeps the tolerances that it was made with. Compare the model itself.")

    def write(self, stepper: Run, report: Report) -> None:
        from onnxscope.lanes import budget
        from onnxscope_app.cli import terminal

        if self.record:
            from onnxscope.formats.recording.save import save_recording

            with terminal.progress(len(stepper.model.nodes)) as advance:
                saved = save_recording(stepper, self.record, report, advance, budget.parse(self.limit))
            terminal.say(str(saved))
        if self.html:
            from onnxscope.formats.html.page import write_html

            with terminal.progress(len(stepper.model.nodes)) as advance:
                write_html(stepper, report, self.html, advance)
        if self.trace:
            from onnxscope.formats.trace import write_steps_trace

            write_steps_trace(stepper, self.trace)
