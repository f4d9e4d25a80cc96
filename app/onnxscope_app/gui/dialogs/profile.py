"""Asks which lane to profile, and how thoroughly."""

from PySide6.QtWidgets import QSpinBox, QWidget

from onnxscope_app.gui.dialogs.common import Form, lane_box
from onnxscope_app.gui.session.commands import Measure
from onnxscope_app.gui.session.session import Session
from onnxscope_app.gui.widgets import Label


class ProfileDialog(Form):
    def __init__(self, parent: QWidget, session: Session) -> None:
        super().__init__(parent, "Profile", "Profile")
        self._session = session
        self.lane = lane_box(session.setup)
        self.warmup = QSpinBox(minimum=0, maximum=100, value=1)
        self.repeats = QSpinBox(minimum=1, maximum=1000, value=5)
        self.form.addRow("Lane", self.lane)
        self.form.addRow("Warm-up runs", self.warmup)
        self.form.addRow("Timed runs", self.repeats)
        self.form.addRow(Label("Each node's median time and its spread appear in the node table.", "muted"))

    def apply(self) -> None:
        self._session.start_profile(Measure(self.lane.currentData(), self.warmup.value(), self.repeats.value()))
