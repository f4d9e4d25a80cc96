"""The backend picker of a lane, as a menu and as a chip that opens it."""

from dataclasses import replace
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtGui import QActionGroup
from PySide6.QtWidgets import QMenu

from onnxscope.backends import BACKENDS
from onnxscope.debugger import LaneName
from onnxscope_app.gui import opengl
from onnxscope_app.gui.session import Session, needs_missing_opengl
from onnxscope_app.gui.state import backend_label
from onnxscope_app.gui.widgets import Chip, caption, set_tone

_ROLES = {"a": "the reference", "b": "the lane under test"}


class LanePicker(Chip):
    def __init__(self, lane: LaneName, session: Session) -> None:
        choices = QMenu(f"Lane &{lane.upper()}", toolTipsVisible=True)
        super().__init__(menu=choices)
        self.choices = choices
        self._lane = lane
        self._session = session
        set_tone(self, lane)
        self.setToolTip(f"Lane {lane.upper()}: {_ROLES[lane]}")
        group = QActionGroup(self)
        offered: dict[str | None, str] = dict(BACKENDS.items())
        if lane == "b":
            offered[None] = "one lane, with nothing compared"
        for name, about in offered.items():
            action = self.choices.addAction(f"{backend_label(name)}: {about}", partial(self._choose, name))
            action.setCheckable(True)
            action.setData(name)
            group.addAction(action)
            if needs_missing_opengl(name):
                action.setEnabled(False)
                action.setToolTip(opengl.unavailable())
        session.started.connect(self._refresh)
        self._refresh()

    def _choose(self, name: str | None) -> None:
        job = self._session.job
        self._session.restart(replace(job, a=name) if name and self._lane == "a" else replace(job, b=name))

    def _refresh(self) -> None:
        name = getattr(self._session.job, self._lane)
        label = self.fontMetrics().elidedText(backend_label(name), Qt.TextElideMode.ElideMiddle, 130)
        self.setText(caption(f"{self._lane.upper()}  {label}"))
        for action in self.choices.actions():
            action.setChecked(action.data() == name)
