"""Asks for the tolerances and the memory budget of a run, and for the size of a recording."""

import math
from collections.abc import Callable
from dataclasses import replace

from PySide6.QtWidgets import QLineEdit, QWidget

from onnxscope.debugger.stepper import check_tolerance
from onnxscope.lanes import budget
from onnxscope_app.gui.dialogs.common import Form, number
from onnxscope_app.gui.session.session import Session
from onnxscope_app.gui.widgets import Label


class LimitsDialog(Form):
    def __init__(self, parent: QWidget, session: Session) -> None:
        super().__init__(parent, "Limits", "Apply")
        self._session, job = session, session.job
        self.tolerance, self.node_tolerance = (
            QLineEdit("" if value is None else f"{value:g}", placeholderText="by the precision, such as 1e-3")
            for value in (job.tolerance, job.node_tolerance)
        )
        self.memory = QLineEdit(job.memory or "", placeholderText="a quarter of the machine's, up to 4GB")
        self.form.addRow("Tolerance of the outputs", self.tolerance)
        self.form.addRow("Tolerance of a node", self.node_tolerance)
        self.form.addRow("Memory for past tensors", self.memory)
        self.form.addRow(Label("The model runs again up to the cursor, without your edits.", "muted"))

    def apply(self) -> None:
        typed = (number(field, math.nan) for field in (self.tolerance, self.node_tolerance))
        whole, node = (None if math.isnan(value) else value for value in typed)
        for tolerance in (whole, node):
            check_tolerance(tolerance)
        budget.parse(memory := self.memory.text().strip() or None)
        self._session.change(replace(self._session.job, tolerance=whole, node_tolerance=node, memory=memory))


class RecordingDialog(Form):
    def __init__(self, parent: QWidget, limit: int, chosen: Callable[[int], None]) -> None:
        super().__init__(parent, "Save a recording", "Choose a file…")
        self._chosen = chosen
        self.limit = QLineEdit(f"{limit / (1 << 20):g}MB")
        self.form.addRow("Size limit", self.limit)
        about = (
            "Every step's statistics are kept. Tensors are kept up to this limit: first the one on show, then the "
            "model's inputs and outputs, and those of the selected node, the blame and the suspects."
        )
        self.form.addRow(Label(about, "muted", wrap=True))

    def apply(self) -> None:
        limit = budget.parse(self.limit.text(), "The limit")
        self.accepted.connect(lambda: self._chosen(limit))
