"""What the window writes for others: a half-precision fix, a reproducer, a recording, a report and a trace.

The writers are imported on the worker, when they are first needed.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QMessageBox, QWidget

from onnxscope import text
from onnxscope.analysis.extract import Case, extract
from onnxscope.analysis.samples import naming
from onnxscope.debugger import Stepper
from onnxscope.errors import InputError
from onnxscope.formats.recording.container import SUFFIX
from onnxscope.lanes.spec import CPU
from onnxscope.model import Node
from onnxscope_app.gui.activities import EXTRACTING, FIXING, RECORDING, REPORTING, TRACING, Activity
from onnxscope_app.gui.dialogs.case import CaseDialog
from onnxscope_app.gui.dialogs.common import choose_file, tell
from onnxscope_app.gui.session import Session

Progress = Callable[[str], None]

_NAMED = 8


class Exports:
    def __init__(self, window: QWidget, session: Session) -> None:
        self._window = window
        self._session = session

    def fix(self) -> None:
        self._ask("Write a float16 model that works", "ONNX models", "-fp16.onnx", self._fix)

    def reproducer(self, node: Node | None, step: int | None) -> None:
        if node:
            CaseDialog(self._window, self._session, node, step, self._extract).open()

    def recording(self) -> None:
        def write(path: Path, stepper: Stepper, progress: Progress) -> str:
            from onnxscope.formats.recording.save import save_recording

            return str(save_recording(stepper, path, report, progress))

        report = self._session.report
        self._ask("Save a recording", "Recordings", SUFFIX, partial(self._write, RECORDING, write))

    def html(self) -> None:
        def write(path: Path, stepper: Stepper, progress: Progress) -> str:
            from onnxscope.formats.html.page import write_html

            assert report
            write_html(stepper, report, path, progress)
            return f"Wrote {path}. It opens in a browser, and needs no other file."

        report = self._session.report
        self._ask("Export the report", "Web pages", ".html", partial(self._write, REPORTING, write))

    def trace(self) -> None:
        def write(path: Path, stepper: Stepper, _: Progress) -> str:
            from onnxscope.formats.trace import write_steps_trace

            write_steps_trace(stepper, path)
            return f"Wrote {text.count(len(stepper.records), 'step')} to {path}. Perfetto opens it."

        self._ask("Export a trace", "Chrome traces", "-trace.json", partial(self._write, TRACING, write))

    def _ask(self, title: str, kind: str, ending: str, write: Callable[[Path], None]) -> None:
        """Suggests the model's name with `ending`."""
        session = self._session
        model, suffix = session.model, ending.rpartition(".")[2]
        assert model

        def chosen(name: str) -> None:
            if session.model is not model:
                session.failed.emit(title, InputError("The model was reloaded meanwhile, so nothing was written."))
            else:
                write(Path(name))

        choose_file(self._window, title, f"{kind} (*.{suffix})", chosen, Path(model.name).stem + ending, suffix=suffix)

    def _write(self, activity: Activity, write: Callable[[Path, Stepper, Progress], str], path: Path) -> None:
        self._session.work(activity, partial(write, path), self._announce)

    def _announce(self, message: str) -> QMessageBox:
        return tell(self._window, "Written", message, QMessageBox.Icon.Information)

    def _extract(self, what: Case | tuple[Node, Node, int], folder: Path) -> None:
        def write(folder: Path, stepper: Stepper, progress: Progress) -> str:
            from onnxscope.formats.models import write_case

            lane = stepper.lanes["a"]
            nodes = write_case(lambda: what if isinstance(what, Case) else extract(lane, *what, progress), folder).nodes
            some = f"{len(nodes):,} nodes, from {nodes[0]} to {nodes[-1]}," if nodes[1:] else nodes[0]
            return f"Wrote {some} to {folder}, with the real inputs, and expected outputs from {lane.name}."

        self._write(EXTRACTING, write, folder)

    def _fix(self, path: Path) -> None:
        job = self._session.job

        def write(stepper: Stepper, progress: Progress) -> tuple[bool, str]:
            from onnxscope.formats.models import write_fix

            samples, inputs = job.samples(stepper.model), {}
            for sample in samples:
                progress("Reading the samples")
                with naming(sample.label if samples[1:] else ""):
                    inputs[sample.label] = sample.feeds(stepper.model) if samples[1:] else stepper.feeds
            fix = write_fix(stepper.model, inputs, path, job.tolerance, progress)
            if fix.failure:
                return False, f"{fix.failure}\n\nNothing was written."
            changes = {"Kept in fp32": [node.name for node in fix.recipe.kept], "Clamped": [*fix.recipe.clamped]}
            lists = (f"{title}: {text.some(names, _NAMED)}." for title, names in changes.items() if names)
            return True, "\n\n".join([f"Wrote {path}.", fix.headline, *lists, *fix.warnings])

        def show(outcome: tuple[bool, str]) -> None:
            written, message = outcome
            if not written:
                tell(self._window, "No fix", message)
                return
            compare = self._announce(message).addButton("Compare with it", QMessageBox.ButtonRole.AcceptRole)
            compare.clicked.connect(lambda: self._compare(path))

        self._session.work(FIXING, write, show)

    def _compare(self, path: Path) -> None:
        """On the CPU: `gpu-fp16` would round the very nodes that the fix keeps in float32."""
        session = self._session
        session.restart(replace(session.job, b=CPU, model_b=str(path)), run=True)
