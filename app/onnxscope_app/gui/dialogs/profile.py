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
        self._lanes = [self.lane.itemData(index) for index in range(self.lane.count())]
        if self._lanes[1:]:
            self.lane.addItem("Both, in turn")
            self.lane.setCurrentIndex(2)
        self.warmup = QSpinBox(minimum=0, maximum=100, value=1)
        self.repeats = QSpinBox(minimum=1, maximum=1000, value=5)
        self.form.addRow("Lane", self.lane)
        self.form.addRow("Warm-up runs", self.warmup)
        self.form.addRow("Timed runs", self.repeats)
        self.form.addRow(
            Label("Each node's median time and its spread take the place of its one run in the node table.", "muted")
        )

    def apply(self) -> None:
        for lane in [self.lane.currentData()] if self.lane.currentData() else self._lanes:
            self._session.start_profile(Measure(lane, self.warmup.value(), self.repeats.value()))
