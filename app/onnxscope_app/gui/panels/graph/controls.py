"""The chips above the graph, and the commands behind them."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtGui import QAction, QActionGroup, QResizeEvent
from PySide6.QtWidgets import QMenu, QSizePolicy, QWidget

from onnxscope_app.gui.panels.graph.canvas import Canvas
from onnxscope_app.gui.panels.graph.colouring import KIND, MODES
from onnxscope_app.gui.widgets import Chip, row

DEEPEST_LEVEL = 4


class Controls(QWidget):
    mode_chosen = Signal(str)
    depth_chosen = Signal(object)
    """The level of the scopes to collapse, or None."""

    def __init__(self, canvas: Canvas) -> None:
        super().__init__()
        self._mode = KIND
        self._modes = QActionGroup(self)
        colours, scopes = QMenu("&Colour by", self), QMenu("Name &scopes", self)
        for mode in MODES:
            action = colours.addAction(mode.capitalize(), partial(self.mode_chosen.emit, mode))
            action.setCheckable(True)
            self._modes.addAction(action)
        scopes.addAction("Expand all", partial(self.depth_chosen.emit, None))
        for depth in range(1, DEEPEST_LEVEL + 1):
            scopes.addAction(f"Collapse to level {depth}", partial(self.depth_chosen.emit, depth))
        self.hide_static = QAction("Hide shape arithmetic", self, checkable=True)
        self.hide_static.setToolTip("Hides the nodes that are computed only from constants and shapes")
        self.addActions([colours.menuAction(), scopes.menuAction(), self.hide_static])

        views: list[tuple[str, str, Callable[[], None]]] = [
            ("Zoom graph in", "Ctrl+=", lambda: canvas.zoom_by(1.25)),
            ("Zoom graph out", "Ctrl+-", lambda: canvas.zoom_by(0.8)),
            ("Graph at actual size", "Ctrl+1", lambda: canvas.zoom_by(1 / canvas.zoom)),
            ("Fit whole graph", "Ctrl+0", canvas.fit),
        ]
        for name, shortcut, command in views:
            action = self.addAction(name)
            action.setShortcut(shortcut)
            action.triggered.connect(command)

        self._colour_chip = Chip(menu=colours)
        self._row = row(self._colour_chip, Chip(self.hide_static), Chip("Scopes", menu=scopes), None)
        self.setLayout(self._row)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)

    def enable(self, enabled: bool) -> None:
        self.setEnabled(enabled)
        for action in self.actions():
            action.setEnabled(enabled)

    def show_mode(self, mode: str) -> None:
        self._modes.actions()[list(MODES).index(mode)].setChecked(True)
        if mode != self._mode:
            self._mode = mode
            self._fit()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._fit()

    def _fit(self) -> None:
        """With the longest captions that there is room for."""
        for colour, hide in (
            (f"Colour: {self._mode}", self.hide_static.text()),
            (f"Colour: {self._mode}", "Hide shapes"),
            ("Colour", "Hide shapes"),
        ):
            self._colour_chip.setText(colour)
            self.hide_static.setIconText(hide)
            if self._row.sizeHint().width() <= self.width():
                return
