"""The timeline: click a step to select it, scroll to zoom, drag to pan."""

import numpy as np
from pyqtgraph.GraphicsScene.mouseEvents import MouseClickEvent
from PySide6.QtCore import QEvent, QObject, QPointF, QSize, Qt, QTimer, Signal
from PySide6.QtGui import QAction, QHelpEvent, QKeyEvent
from PySide6.QtWidgets import QToolTip, QVBoxLayout, QWidget

from onnxscope import text
from onnxscope.model import Node
from onnxscope_app.gui.panels.timeline.chart import StepChart
from onnxscope_app.gui.session.mirror import Mirror
from onnxscope_app.gui.session.step_log import describe
from onnxscope_app.gui.widgets import Legend, tooltip
from onnxscope_resources.theme import DARK, Theme

_LAG_MS = 120
_ARROWS = {Qt.Key.Key_Left: -1, Qt.Key.Key_Right: 1}


class TimelinePanel(QWidget):
    selected = Signal(object, object)

    def __init__(self, run: Mirror) -> None:
        super().__init__()
        self._run = run
        self._selection: int | None = None
        self._unmarked = False
        self.chart, self.legend = StepChart(), Legend(wrap=False)
        self.legend.setContentsMargins(12, 0, 0, 0)
        logarithmic = QAction("Logarithmic time in timeline", self, checkable=True)
        logarithmic.toggled.connect(self._scale_time)
        whole = QAction("Show whole timeline", self)
        whole.triggered.connect(self.chart.show_all)
        self.chart.addActions([logarithmic, whole])
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(0)
        layout.addWidget(self.legend)
        layout.addWidget(self.chart, 1)
        self.setMinimumSize(260, 96)
        self.setFocusProxy(self.chart)
        for part in (self.chart, self.chart.viewport()):
            part.installEventFilter(self)
        self.chart.scene().sigMouseClicked.connect(self._click)
        # A step's heatmaps are drawn first.
        self._soon = QTimer(self, singleShot=True, interval=_LAG_MS)
        self._soon.timeout.connect(self._refresh)
        run.started.connect(self._refresh)
        run.moved.connect(lambda: self._soon.isActive() or self._soon.start())
        self.set_theme(DARK)

    @property
    def busy(self) -> bool:
        return self._soon.isActive()

    def commands(self) -> list[QAction]:
        return list(self.chart.actions())

    def set_theme(self, theme: Theme) -> None:
        self.chart.set_theme(theme)
        self._refresh()
        self.chart.mark(self._selection)

    def select(self, node: Node | None, step: int | None = None) -> None:
        self._selection, self._unmarked = step, self.busy
        if not self.busy:
            self.chart.mark(step)

    def sizeHint(self) -> QSize:
        return QSize(800, 130)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if isinstance(event, QHelpEvent):
            lines = ["Scroll to zoom, and drag to pan."]
            if (step := self.chart.step_at(QPointF(event.pos()))) is not None and step < len(self._run.records):
                record = self._run.records[step]
                lines = [f"Step {step + 1:,}: {record.node}", *record.place, *describe(record)]
            QToolTip.showText(event.globalPos(), tooltip("\n".join(lines)), self)
            return True
        if isinstance(event, QKeyEvent) and event.type() == QEvent.Type.KeyPress and event.key() in _ARROWS:
            by = _ARROWS[Qt.Key(event.key())]
            self._choose(self._run.position.cursor - 1 if self._selection is None else self._selection + by)
            return True
        return False

    def _click(self, event: MouseClickEvent) -> None:
        self._choose(self.chart.step_at(event.scenePos()))

    def _choose(self, step: int | None) -> None:
        if step is not None and 0 <= step < len(self._run.records):
            self.select(None, step)
            self.selected.emit(self._run.records[step].node, step)

    def _scale_time(self, logarithmic: bool) -> None:
        self.chart.logarithmic = logarithmic
        self.chart.invalidate()

    def _refresh(self) -> None:
        run, theme, steps = self._run, self.chart.theme, self._run.log.columns
        self.chart.present(
            steps, run.position.cursor, len(run.model.graph.nodes) * run.frames if run.model else 0, run.compares
        )
        self.chart.setVisible(bool(run.records))
        if self._unmarked:
            self.select(None, self._selection)
        entries = []
        for lane, label in run.labels.items():
            time = "" if np.isnan(steps[lane]).all() else f"{text.duration(np.nansum(steps[lane]))} in one run"
            entries.append((getattr(theme, lane), f"{lane.upper()}  {label}  {time}"))
        if run.compares:
            entries += (theme.good, "local error"), (theme.text, "accumulated error"), (theme.muted, "tolerance")
        entries += [(theme.bad, "suspect")] * bool(run.log.suspects) + [(theme.warning, "fallback")] * bool(
            run.log.fallbacks
        )
        hint = [("", "Step or run to see the time and the error of each step.")] if run.model else []
        self.legend.explain(entries if run.records else hint, theme)
