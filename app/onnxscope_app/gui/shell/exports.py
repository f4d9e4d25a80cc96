"""Asks where to write a fix, a reproducer, a recording, a report or a trace, and says how it went."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QMessageBox, QWidget

from onnxscope.debugger import Run
from onnxscope.errors import InputError
from onnxscope.formats.recording.container import SUFFIX
from onnxscope.formats.recording.save import LIMIT
from onnxscope.formats.recording.schema import View
from onnxscope.lanes.spec import CPU
from onnxscope.model import Node
from onnxscope_app.gui.dialogs.case import CaseDialog
from onnxscope_app.gui.dialogs.common import choose_file, tell
from onnxscope_app.gui.dialogs.limits import RecordingDialog
from onnxscope_app.gui.session.commands import RunOn
from onnxscope_app.gui.session.requests import Command
from onnxscope_app.gui.session.session import Session
from onnxscope_app.gui.session.writing import WriteFix, WriteHtml, WriteRecording, WriteRepair, WriteTrace, WriteTried

if TYPE_CHECKING:
    from onnxscope.analysis.repair.quant.result import Point, QuantFix


class Exports:
    def __init__(self, window: QWidget, session: Session) -> None:
        self._window = window
        self._session, self._limit = session, LIMIT

    def fix(self) -> None:
        title = "Write a float16 model that works"
        self._ask(title, "ONNX models", "-fp16.onnx", lambda path: WriteFix(self._session.job, path))

    def tried(self) -> None:
        self._ask("Write the tried nodes as a model", "ONNX models", "-tried.onnx", WriteTried)

    def repair(self) -> None:
        from onnxscope_app.gui.shell.repair import RepairDialog

        def write(fix: QuantFix, point: Point) -> None:
            def command(path: Path) -> WriteRepair:
                dialog.accept()
                return WriteRepair(fix, point, path)

            self._ask("Write the mended model", "ONNX models", "-mended.onnx", command, dialog)

        (dialog := RepairDialog(self._window, self._session, write)).open()

    def reproducer(self, node: Node | None, step: int | None, last: Node | None = None) -> None:
        if node:
            CaseDialog(self._window, self._session, node, step, self._write, last).open()

    def recording(self, view: View) -> None:
        def choose(limit: int) -> None:
            self._limit = limit
            self._ask(
                "Save a recording", "Recordings", SUFFIX, partial(WriteRecording, self._session.report, limit, view)
            )

        if self._session.recorded:
            choose(self._limit)
        else:
            RecordingDialog(self._window, self._limit, choose).open()

    def html(self) -> None:
        if report := self._session.report:
            self._ask("Export the report", "Web pages", ".html", partial(WriteHtml, report))

    def trace(self) -> None:
        self._ask("Export a trace", "Chrome traces", "-trace.json", WriteTrace)

    def _ask(
        self, title: str, kind: str, ending: str, command: Callable[[Path], Command[str]], parent: QWidget | None = None
    ) -> None:
        """Suggests the model's name with `ending`."""
        session = self._session
        model, suffix = session.model, ending.rpartition(".")[2]
        assert model

        def chosen(name: str) -> None:
            if session.model is not model:
                session.failed.emit(title, InputError("The model was reloaded meanwhile, so nothing was written."))
            else:
                self._write(command(Path(name)))

        choose_file(
            parent or self._window, title, f"{kind} (*.{suffix})", chosen, Path(model.name).stem + ending, suffix=suffix
        )

    def _write(self, command: Command[str]) -> None:
        self._session.perform(command, partial(self._announce, command))

    def _announce(self, command: Command[str], message: str) -> None:
        box = tell(self._window, "Written", message, QMessageBox.Icon.Information)
        if isinstance(command, WriteFix | WriteRepair | WriteTried):
            # On the CPU: `gpu-fp16` would round the very nodes that the fix keeps in float32.
            job = replace(self._session.job, b=CPU, model_b=str(command.path))
            compare = box.addButton("Compare with it", QMessageBox.ButtonRole.AcceptRole)
            compare.clicked.connect(lambda: self._session.restart(job, RunOn(Run.run)))
