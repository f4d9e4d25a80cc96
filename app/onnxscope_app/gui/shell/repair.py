"""Mends a quantised twin: asks for the target, plots error against size, and writes the point that is picked."""

import json
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QSize, Qt, Signal
from PySide6.QtGui import QKeyEvent, QMouseEvent
from PySide6.QtWidgets import QDialog, QDialogButtonBox, QGridLayout, QLineEdit, QPushButton, QVBoxLayout, QWidget

from onnxscope import text
from onnxscope.analysis.repair.quant.changes import Change
from onnxscope.analysis.repair.quant.result import Point, QuantFix
from onnxscope.debugger.stepper import check_tolerance
from onnxscope.errors import InputError
from onnxscope.lanes import budget
from onnxscope.tensors import Precision
from onnxscope_app.gui.charts import Chart, added, place, round_numbers
from onnxscope_app.gui.panels.lists.table import Column, Table
from onnxscope_app.gui.session.session import Session
from onnxscope_app.gui.session.worker import describe
from onnxscope_app.gui.session.writing import FindRepair
from onnxscope_app.gui.widgets import ChipBar, Label, Legend, copy, current_theme, row, set_tone

_REACH = 24
"""Pixels from a point within which a click picks it."""
_CHANGES: list[Column[Change]] = [
    Column("Node", lambda change: text.some(change.nodes), 38),
    Column("By itself", lambda change: text.error(change.before), 7, numeric=True),
    Column("Now", lambda change: text.error(change.after), 6, numeric=True),
    Column("Change", lambda change: change.what, 46),
    Column("Reason", lambda change: change.why),
]


class TradeOff(Chart):
    """Error on a logarithmic axis, against size. The first point is the twin."""

    picked = Signal(int)

    def __init__(self) -> None:
        super().__init__("plot of error against size")
        self.setMinimumSize(380, 200)
        self.box, self.places, self._chosen = self.add_box(0), np.zeros((0, 2)), 0
        self.box.setMouseEnabled(x=False)
        self.add_axis("left", self.box, _errors)
        self.add_axis("bottom", self.box, _sizes)
        self._tolerance, self._limit = (added(self.box, pg.InfiniteLine(angle=angle)) for angle in (0, 90))
        self._line = added(self.box, pg.PlotCurveItem(antialias=True))
        self._dots = added(self.box, pg.ScatterPlotItem(hoverable=True, tip=lambda x, y, data: data))
        self.set_theme(current_theme())

    def plot(self, fix: QuantFix, points: Sequence[Point], chosen: int) -> None:
        theme, self._chosen, tolerance = self.theme, chosen, _height(fix.tolerance)
        self.places = np.array([(point.size, _height(point.error.severity[2])) for point in points])
        tones = [theme.b, *(theme.good if point.within(fix.tolerance) else theme.muted for point in points[1:])]
        self._line.setData(*self.places.T, pen=pg.mkPen(theme.border, width=1.5))
        self._dots.setData(
            pos=self.places,
            brush=[pg.mkBrush(tone) for tone in tones],
            size=[15 if index == chosen else 9 for index in range(len(points))],
            pen=[pg.mkPen(theme.text if index == chosen else None, width=2) for index in range(len(points))],
            data=[
                f"{point.error}, {text.size(point.size)}, {text.count(len(point.changes), 'change')}"
                for point in points
            ],
        )
        dashes = pg.mkPen(theme.good, style=Qt.PenStyle.DashLine)
        place(self._tolerance, tolerance, dashes)
        place(self._limit, fix.max_size, dashes)
        shown = np.vstack([self.places, [fix.max_size or fix.before.size, tolerance]])
        low, high = shown.min(0), shown.max(0)
        margin = np.maximum((high - low) * 0.08, [0.005 * high[0], 0.05])
        self.box.setRange(
            xRange=(low[0] - margin[0], high[0] + margin[0]), yRange=(low[1] - margin[1], high[1] + margin[1])
        )

    def pixel(self, index: int) -> Any:
        return self.mapFromScene(self.box.mapViewToScene(pg.Point(*self.places[index])))

    def mousePressEvent(self, event: QMouseEvent) -> None:
        gaps = [(self.pixel(index) - event.position().toPoint()).manhattanLength() for index in range(len(self.places))]
        if event.button() == Qt.MouseButton.LeftButton and min(gaps, default=_REACH) < _REACH:
            self.picked.emit(gaps.index(min(gaps)))
        super().mousePressEvent(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        steps = {Qt.Key.Key_Left: -1, Qt.Key.Key_Up: -1, Qt.Key.Key_Right: 1, Qt.Key.Key_Down: 1}
        if event.key() not in steps:
            event.ignore()
        elif 0 <= (index := self._chosen + steps[Qt.Key(event.key())]) < len(self.places):
            self.picked.emit(index)


class RepairDialog(QDialog):
    def __init__(self, parent: QWidget, session: Session, write: Callable[[QuantFix, Point], None]) -> None:
        super().__init__(parent)
        self.setWindowTitle("Mend the quantised model")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._session, self._write = session, write
        self._fix: QuantFix | None = None
        self.points: list[Point] = []
        self.chosen = 0
        self.target = ChipBar(["Reach an error of", "Least error within a size of"])
        self.amount = QLineEdit()
        self.amount.setMaximumWidth(150)
        self.search = QPushButton("Search", default=True)
        self.status, self.remarks = Label(wrap=True), Label(tone="warning", wrap=True)
        self.chart, self._legend = TradeOff(), Legend()
        self.measures = Table[list[str]]([_measure("", 0, 29), _measure("Twin", 1, 10), _measure("Picked", 2, 10)])
        self.changes = Table(_CHANGES, "This is the twin as it is.")
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Close)
        self.copy, self.save = (
            buttons.addButton(words, QDialogButtonBox.ButtonRole.ActionRole)
            for words in ("Copy the node list", "Write…")
        )
        self.copy.setToolTip("The nodes to exclude in another quantiser")
        self._results = QWidget()
        grid, layout = QGridLayout(self._results), QVBoxLayout(self)
        grid.setContentsMargins(0, 0, 0, 0)
        for widget, *cell in (
            (self.chart, 0, 0),
            (self.measures, 0, 1),
            (self._legend, 1, 0, 1, 2),
            (self.changes, 2, 0, 1, 2),
        ):
            grid.addWidget(widget, *cell)
        self.measures.setFixedWidth(sum(map(self.measures.columnWidth, range(3))) + 4)
        grid.setRowStretch(0, 5)
        grid.setRowStretch(2, 4)
        layout.setContentsMargins(16, 16, 16, 14)
        layout.addLayout(row(self.target, self.amount, self.search, None))
        layout.addWidget(self.status)
        layout.addWidget(self._results, 1)
        layout.addWidget(self.remarks)
        layout.addWidget(buttons)
        self.target.chosen.connect(self._suggest)
        self.search.clicked.connect(self._search)
        self.chart.picked.connect(self._pick)
        self.copy.clicked.connect(lambda: copy(json.dumps(self.points[self.chosen].excluded, ensure_ascii=False)))
        self.save.clicked.connect(self._save)
        buttons.rejected.connect(self.reject)
        self.finished.connect(self._stop)
        session.changed.connect(self._follow)
        self._suggest()
        self._say("The search runs both models on every sample of the inputs, and can take minutes.", "muted")
        self.setMinimumWidth(620)
        self.amount.setFocus()

    def _suggest(self) -> None:
        tolerance = self._session.job.tolerance or Precision.COARSE.tolerance
        self.amount.setText("" if self.target.index else f"{100 * tolerance:g}%")
        self.amount.setPlaceholderText("such as 30MB" if self.target.index else "such as 5% or 0.05")

    def _search(self) -> None:
        if self._session.worker.waiting(FindRepair):
            self._stop()
            self._say("Stopped.", "muted")
            return
        try:
            size = budget.parse(self.amount.text(), "The limit") if self.target.index else None
            request = FindRepair(self._session.job, None if self.target.index else self._tolerance(), size)
        except InputError as error:
            self._say(str(error), "bad")
            return
        self._session.worker.ask(request, self._show, lambda error: self._say(describe(error), "bad"))
        self._say("Starting", "muted")
        self._session.changed.emit()

    def _tolerance(self) -> float:
        typed = self.amount.text().strip()
        try:
            tolerance = float(typed.removesuffix("%")) / (100 if typed.endswith("%") else 1)
        except ValueError:
            raise InputError(f"{typed!r} is not an error such as 5% or 0.05.") from None
        check_tolerance(tolerance)
        return tolerance

    def _stop(self) -> None:
        self._session.worker.forget(FindRepair)
        self._session.progress = ""
        self._session.changed.emit()

    def _follow(self) -> None:
        searching = bool(self._session.worker.waiting(FindRepair))
        self.search.setText("Stop" if searching else "Search")
        if searching and self._session.progress:
            self.status.setText(f"{self._session.progress[0].upper()}{self._session.progress[1:]}…")

    def _say(self, words: str, tone: str) -> None:
        """With no result on show."""
        self._fix = None
        self.status.setText(words)
        set_tone(self.status, tone)
        for widget in (self._results, self.remarks, self.copy, self.save):
            widget.hide()
        self.layout().activate()  # type: ignore[union-attr]
        self.resize(self.width(), self.minimumSizeHint().height())

    def _show(self, fix: QuantFix) -> None:
        self._fix, theme = fix, current_theme()
        self.points = [fix.before, *(point for point in fix.curve if point.changes)]
        tones = (
            (theme.b, "the twin"),
            (theme.good, f"within {text.error(fix.tolerance)}"),
            (theme.muted, "not within it"),
        )
        self._legend.explain([*tones, ("", "Error against size. Click a point, or use the arrow keys.")], theme)
        for widget in (self._results, self.copy, self.save):
            widget.show()
        self._pick(self.points.index(fix.after) if fix.after.changes else 0)
        if not self.isMaximized():
            self.resize(self.screen().availableSize().boundedTo(QSize(1120, 660)))
            self.move(self.screen().availableGeometry().center() - self.rect().center())
        self.chart.setFocus()

    def _pick(self, index: int) -> None:
        fix, point, self.chosen = self._fix, self.points[index], index
        assert fix
        failure = f"No fix. {fix.failure}" if fix.failure and point is fix.after else ""
        self.status.setText(failure or fix.summary(point))
        set_tone(self.status, "bad" if failure else "good" if point.within(fix.tolerance) else "")
        self.chart.plot(fix, self.points, index)
        self.measures.show_rows(fix.table(point))
        self.changes.show_rows(point.changes)
        self.remarks.setText("\n".join([*point.departures, *fix.warnings]))
        self.remarks.setVisible(bool(self.remarks.text()))
        self.copy.setEnabled(bool(point.excluded))
        self.save.setEnabled(bool(point.changes))

    def _save(self) -> None:
        assert self._fix
        self._write(self._fix, self.points[self.chosen])


def _measure(title: str, place: int, width: int) -> Column[list[str]]:
    return Column(title, lambda cells: cells[place], width, numeric=bool(place))


def _height(error: float) -> float:
    return math.log10(min(max(error, 1e-7), 1e3))


def _errors(low: float, high: float, most: int) -> list[tuple[float, str]]:
    powers = range(math.floor(low), math.ceil(high) + 1)
    for digits in ((1, 1.5, 2, 3, 4, 5, 7), (1, 2, 5), (1,)):
        values = [
            value for power in powers for digit in digits if low <= math.log10(value := digit * 10.0**power) <= high
        ]
        if len(values) <= most:
            break
    return [(math.log10(value), text.error(value)) for value in values]


def _sizes(low: float, high: float, most: int) -> list[tuple[float, str]]:
    unit, scale = next(
        each for each in (("GB", 1 << 30), ("MB", 1 << 20), ("kB", 1 << 10), ("B", 1)) if max(high, 1) >= each[1]
    )
    return [(value * scale, f"{value:g} {unit}") for value in round_numbers(low / scale, high / scale, most)]
