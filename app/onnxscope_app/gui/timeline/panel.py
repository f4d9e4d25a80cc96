"""The timeline: click a step to select it, scroll to zoom, drag to pan."""

from collections.abc import Sequence

import numpy as np
from PySide6.QtCore import QEvent, QPointF, QRectF, QSize, Qt, Signal
from PySide6.QtGui import QAction, QColor, QHelpEvent, QKeyEvent, QMouseEvent, QPainter, QPaintEvent, QWheelEvent
from PySide6.QtWidgets import QApplication, QToolTip, QWidget

from onnxscope import text
from onnxscope.debugger import StepRecord
from onnxscope.model import Model, Node
from onnxscope_app.gui.step_log import FALLBACK, StepLog, describe
from onnxscope_app.gui.timeline.chart import Chart, draw_errors, draw_legend, draw_times
from onnxscope_app.gui.widgets import tooltip
from onnxscope_resources.theme import DARK, Theme

FEWEST_STEPS = 12

_ARROWS = {Qt.Key.Key_Left: -1, Qt.Key.Key_Right: 1}


class TimelinePanel(QWidget):
    selected = Signal(object, object)

    def __init__(self) -> None:
        super().__init__()
        self._log = StepLog(self)
        self._log.changed.connect(self.update)
        self._theme = DARK
        self._lanes: tuple[str, str | None] = "", ""
        self._expected = 0
        self._zoomed: tuple[float, float] | None = None
        """The first step in view and the number of them; None shows all."""
        self._selection: int | None = None
        self._pressed: QPointF | None = None
        self._dragging = False
        self._logarithmic = QAction("Logarithmic time in timeline", self, checkable=True)
        self._logarithmic.triggered.connect(lambda: self.update())
        whole = QAction("Show whole timeline", self)
        whole.triggered.connect(lambda: self._view(0, self._length))
        self.addActions([self._logarithmic, whole])
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.ActionsContextMenu)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setMinimumSize(260, 96)
        self.setAccessibleName("Timeline")

    @property
    def chart(self) -> Chart:
        first, span = self._zoomed or (0, self._length)
        compared = self._lanes[1] is not None
        return Chart(self._log.columns, first, span, QRectF(self.rect()), compared, self._logarithmic.isChecked())

    @property
    def busy(self) -> bool:
        return self._log.busy

    def commands(self) -> list[QAction]:
        return self.actions()

    def set_theme(self, theme: Theme) -> None:
        self._theme = theme
        self.update()

    def set_lanes(self, a: str, b: str | None) -> None:
        self._lanes = a, b
        self.update()

    def set_model(self, model: Model | None) -> None:
        self._expected = len(model.graph.nodes) if model else 0
        self._zoomed = self._selection = None
        self._log.update((), 0)

    def set_records(self, records: Sequence[StepRecord], cursor: int) -> None:
        self._log.update(records, cursor)

    def select(self, node: Node | None, step: int | None = None) -> None:
        if step != self._selection and step is not None and self._zoomed:
            first, span = self._zoomed
            if not first <= step <= first + span - 1:
                self._view(step - span / 2, span)
        self._selection = step
        self.update()

    def sizeHint(self) -> QSize:
        return QSize(800, 130)

    def paintEvent(self, event: QPaintEvent) -> None:
        chart, theme, cursor = self.chart, self._theme, self._log.cursor
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), QColor(theme.panel))
            if not self._log.records:
                painter.setPen(QColor(theme.muted))
                hint = "Step or run to see the time and the error of each step." if self._expected else ""
                painter.drawText(self.rect(), Qt.AlignmentFlag.AlignCenter, hint)
                return
            if self._selection is not None:
                self._upright(painter, self._selection + 0.5, max(chart.pitch, 5), theme.selected)
            draw_times(painter, chart, theme, cursor)
            if chart.compared:
                draw_errors(painter, chart, theme)
            if cursor:
                self._upright(painter, cursor, 2, theme.text)
            place = text.count(len(self._log.records), "step")
            if self._zoomed:
                place = f"steps {int(chart.first) + 1:,}–{round(chart.first + chart.span):,}"
            draw_legend(painter, chart, self._legend(), place, theme)

    def wheelEvent(self, event: QWheelEvent) -> None:
        chart, turn = self.chart, event.angleDelta()
        if abs(turn.x()) > abs(turn.y()):
            self._view(chart.first - turn.x() / chart.pitch, chart.span)
        else:
            share = min(max((event.position().x() - chart.plot.left()) / chart.plot.width(), 0), 1)
            span = max(chart.span * 0.7 ** (turn.y() / 120), FEWEST_STEPS)
            self._view(chart.first + share * (chart.span - span), span)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if event.button() == Qt.MouseButton.LeftButton:
            self._pressed, self._dragging = event.position(), False

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._pressed is None:
            return
        by, chart = event.position().x() - self._pressed.x(), self.chart
        if self._dragging or abs(by) >= QApplication.startDragDistance():
            self._pressed, self._dragging = event.position(), True
            self._view(chart.first - by / chart.pitch, chart.span)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        if self._pressed is not None and not self._dragging:
            self._choose(self.chart.step_at(event.position()))
        self._pressed = None

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if (by := _ARROWS.get(Qt.Key(event.key()))) is None:
            event.ignore()
        else:
            self._choose(self._log.cursor - 1 if self._selection is None else self._selection + by)

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QHelpEvent) and event.type() == QEvent.Type.ToolTip:
            lines = ["Scroll to zoom, and drag to pan."]
            if (step := self.chart.step_at(QPointF(event.pos()))) is not None:
                record = self._log.records[step]
                lines = [f"Step {step + 1:,}: {record.node}", *map(str, record.frames), *describe(record)]
            QToolTip.showText(event.globalPos(), tooltip("\n".join(lines)), self)
            return True
        return super().event(event)

    @property
    def _length(self) -> int:
        """Room is kept for the steps to come, so that bars stay where they are during a run."""
        return max(self._expected, len(self._log.records), FEWEST_STEPS)

    def _view(self, first: float, span: float) -> None:
        self._zoomed = (min(max(first, 0), self._length - span), span) if span < self._length else None
        self.update()

    def _choose(self, step: int | None) -> None:
        if step is not None and 0 <= step < len(self._log.records):
            node = self._log.records[step].node
            self.select(node, step)
            self.selected.emit(node, step)

    def _upright(self, painter: QPainter, step: float, width: float, colour: str) -> None:
        x, plot = self.chart.x_of(step), self.chart.plot
        if plot.left() <= x <= plot.right() + 1:
            painter.fillRect(QRectF(x - width / 2, plot.top() - 2, width, plot.height() + 6), QColor(colour))

    def _legend(self) -> list[tuple[str, str]]:
        (a, b), theme, steps = self._lanes, self._theme, self._log.columns
        time_b = "" if np.isnan(steps["b"]).all() else text.duration(np.nansum(steps["b"]))
        entries = [
            (theme.a, f"A  {a}  {text.duration(np.nansum(steps['a']))}", True),
            (theme.b, f"B  {b}  {time_b}", b is not None),
            (theme.good, "local error", b is not None),
            (theme.text, "accumulated error", b is not None),
            (theme.bad, "suspect", steps["suspect"].any()),
            (theme.warning, "fallback", (steps["placement"] == FALLBACK).any()),
        ]
        return [(colour, meaning) for colour, meaning, shown in entries if shown]
