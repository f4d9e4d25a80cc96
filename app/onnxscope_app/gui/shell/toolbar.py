"""The row of chips at the top: the model and its inputs, the lanes, the motions, breakpoints and search."""

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QSizePolicy, QToolBar, QWidget

from onnxscope.inputs.options import Source
from onnxscope_app.gui.session.session import Session
from onnxscope_app.gui.shell.actions import Actions
from onnxscope_app.gui.shell.lanes import LanePicker
from onnxscope_app.gui.shell.search import SearchBox
from onnxscope_app.gui.widgets import Chip, caption, row
from onnxscope_app.job import DEMO

_NARROW = 1250
"""Under this width the motions lose their words, so that the search box stays in view."""
BREAK_ITEMS = ("break_node", "break_nan", "break_error", "break_add", "|", "break_clear")


class ToolBar(QToolBar):
    def __init__(self, session: Session, actions: Actions, search: SearchBox) -> None:
        super().__init__("Toolbar")
        self.setObjectName("toolbar")
        self.setMovable(False)
        self.setIconSize(QSize(13, 13))
        self.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        self._session = session
        self._actions = actions
        self.search: SearchBox = search
        self.lanes = LanePicker("a", session), LanePicker("b", session)
        self.chips = {name: Chip(actions[name]) for name in ("restart", "back", "over", "into", "out", "run", "pause")}
        self.breaks = Chip("Break on", menu=actions.menu("", BREAK_ITEMS))
        for name in self.chips:
            actions[name].setIconText(f" {actions[name].iconText()}")  # a style sheet cannot set the gap after an icon
        for group in (Chip(actions["open"]), Chip(actions["inputs"])), self.lanes, (*self.chips.values(), self.breaks):
            for widget in group:
                self.addWidget(widget)
            self.addSeparator()
        rest = QWidget()
        rest.setLayout(layout := row(None, search))
        layout.setStretch(1, 1)
        rest.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        self.addWidget(rest)
        session.started.connect(self._name_inputs)
        session.loaded.connect(search.clear)

    def resizeEvent(self, event: QResizeEvent) -> None:
        style = Qt.ToolButtonStyle
        for chip in self.chips.values():
            chip.setToolButtonStyle(
                style.ToolButtonIconOnly if self.width() < _NARROW else style.ToolButtonTextBesideIcon
            )
        super().resizeEvent(event)

    def name_breakpoints(self, armed: int) -> None:
        """The two standing conditions by name, and the others by number."""
        standing = {"break_nan": "NaN", "break_error": "error"}
        words = [word for name, word in standing.items() if self._actions[name].isChecked()]
        if others := armed - len(words):
            words.append(f"{others} more" if words else f"{others} set")
        self.breaks.setText(f"Break on: {', '.join(words)}" if words else "Break on")

    def _name_inputs(self) -> None:
        job = self._session.job
        sources = [str(source) for source in (job.inputs_file, *job.inputs.values()) if source]
        name = "recorded" if self._session.recorded else "picture" if job.model == DEMO else "generated"
        if sources:
            name = "given" if sources[1:] else Source.parse(sources[0]).path.name
        if job.prompt is not None and not sources:
            name = job.label
        name = self.fontMetrics().elidedText(name, Qt.TextElideMode.ElideMiddle, 110)
        self._actions["inputs"].setIconText(caption(f"Inputs: {name}") if self._session.model else "Inputs")
