"""The steps in view: both lanes' time above, and the errors below."""

import math

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QPointF, Qt

from onnxscope import text
from onnxscope_app.gui.arrays import Floats
from onnxscope_app.gui.charts import Chart, added, bars, indices, place, round_numbers
from onnxscope_app.gui.session.step_log import FALLBACK, Columns, StepLog, worst
from onnxscope_app.gui.widgets import blend

NARROWEST = 4.0
"""Steps that would be narrower share a slot, which shows the largest of their values."""
FEWEST_STEPS = 12
SMALLEST_ERROR, LARGEST_ERROR = 1e-8, 10.0
SHORTEST_TIME = 1e-6


class StepChart(Chart):
    surface = "panel"

    def __init__(self) -> None:
        super().__init__("timeline")
        self.logarithmic = False
        self._steps, self._cursor = StepLog().columns, 0
        self._compared, self._length, self._stale = True, 1, False
        self.times, self.errors = self.add_box(0), self.add_box(1)
        self.ci.layout.setRowSpacing(0, 7)
        self._time_axis = self.add_axis("left", self.times, self._time_ticks)
        self._error_axis = self.add_axis("left", self.errors, _error_ticks)
        self.add_axis("bottom", self.errors, indices(1))
        self.errors.setYRange(math.log10(SMALLEST_ERROR) - 0.5, math.log10(LARGEST_ERROR) + 0.5)
        self.errors.setXLink(self.times)
        both = self.times, self.errors
        self._selections, self._cursors = ([added(box, pg.InfiniteLine()) for box in both] for _ in range(2))
        self._bars = {(lane, done): bars(self.times) for lane in "ab" for done in (True, False)}
        self._fallbacks = added(self.times, pg.ScatterPlotItem(pen=None, symbol="t1", size=7, antialias=False))
        curves = (added(self.errors, pg.PlotCurveItem(antialias=True)) for _ in range(4))
        self._tolerance, self._local, self._accumulated, self._stems = curves
        self._dots, self._suspects = (added(self.errors, pg.ScatterPlotItem(pen=None, size=size)) for size in (4, 7))
        self.region = added(self.times, pg.LinearRegionItem(movable=False))
        self.region.hide()
        self.scene().sigPrepareForPaint.connect(self._plot)

    @property
    def in_view(self) -> tuple[float, float]:
        first, end = self.times.viewRange()[0]
        return first, end

    def present(self, steps: Columns, cursor: int, expected: int, compared: bool) -> None:
        """Room is kept for the steps to come, so that bars stay where they are during a run."""
        (first, end), length = self.in_view, max(expected, len(steps), FEWEST_STEPS)
        whole = end - first > self._length - 0.01 or not len(steps)
        self._steps, self._cursor, self._length, self._compared = steps, cursor, length, compared
        for box in (self.times, self.errors):
            box.setLimits(xMin=0, xMax=length, minXRange=FEWEST_STEPS)
        self._error_axis.setVisible(compared)
        self.errors.setMaximumHeight(1e6 if compared else 0)
        if whole:
            self.show_all()
        self.invalidate()

    def show_all(self) -> None:
        self.times.setXRange(0, self._length)

    def mark(self, step: int | None) -> None:
        first, end = self.in_view
        if step is not None and not first <= step + 0.5 <= end:
            self.times.translateBy(x=step - (first + end) / 2)
        for line in self._selections:
            place(line, None if step is None else step + 0.5, pg.mkPen(self.theme.selected, width=7))
        self.viewport().update()

    def step_at(self, point: QPointF) -> int | None:
        """Where steps are crowded, the one that stands out near the point: the slowest, or the worst."""
        here = self.x_at(self.times, point)
        start = int(here) // self._per_slot * self._per_slot
        if here < self.in_view[0] or not len(near := self._steps[start : start + self._per_slot]):
            return None
        if self._compared and point.y() > self.errors.sceneBoundingRect().top() - 3:
            return start + worst(near)
        return start + int(np.fmax(np.fmax(near["a"], near["b"]), 0).argmax())

    def invalidate(self) -> None:
        """It is plotted when it is next painted, which behind another tab is never."""
        self._stale = True
        super().invalidate()

    @property
    def _per_slot(self) -> int:
        first, end = self.in_view
        return math.ceil(NARROWEST * (end - first) / max(self.times.width(), 1))

    def _plot(self) -> None:
        if not self._stale:
            return
        self._stale = False
        (first, end), slot, steps, theme = self.in_view, self._per_slot, self._steps, self.theme
        # Slots keep their steps as the view pans, so that bars do not flicker.
        starts = np.arange(int(first) // slot * slot, min(math.ceil(end), len(steps)), slot)
        x, steps = starts + slot / 2, steps[starts[0] : starts[-1] + slot] if starts.size else steps[:0]

        def largest(values: Floats) -> Floats:
            return np.fmax.reduceat(values, starts - starts[0], dtype=float) if starts.size else np.zeros(0)

        heights = {lane: self._height(largest(steps[lane]) * (lane == "a" or self._compared)) for lane in "ab"}
        self.times.setYRange(0, 1.08 * float(np.fmax.reduce(np.concatenate([*heights.values()]), initial=1e-6)))
        self.times.updateMatrix()  # The box has already prepared for this paint, with the old range.
        self._time_axis.relabel(self._time_ticks)
        width = 0.8 * slot / (1 + self._compared)
        for (lane, done), item in self._bars.items():
            some, ink = (heights[lane] > 0) & ((starts < self._cursor) == done), getattr(theme, lane)
            left = x[some] - 0.4 * slot + width * (lane == "b")
            item.setOpts(x0=left, width=width, height=heights[lane][some], brush=blend(theme.panel, ink, done or 0.33))
        fallen = x[largest(steps["placement"]) == FALLBACK]
        self._fallbacks.setData(x=fallen, y=0 * fallen, brush=theme.warning)
        for line in self._cursors:
            place(line, self._cursor or None, pg.mkPen(theme.text))

        # Shape arithmetic is exact, and would pull the curve to the floor between any two real nodes.
        accumulated = largest(np.where(steps["static"] & (steps["accumulated"] == 0), np.nan, steps["accumulated"]))
        local, suspect, tolerance = largest(steps["local"]), largest(steps["suspect"]) > 0, largest(steps["tolerance"])
        judged, y = local >= 0, _level(np.fmax(local, 0))
        for curve, values, known, pen in (
            (self._tolerance, tolerance, judged, pg.mkPen(theme.muted, style=Qt.PenStyle.DashLine)),
            (self._local, local, local > 0, blend(theme.panel, theme.good, 0.55)),
            (self._accumulated, accumulated, accumulated >= 0, theme.text),
        ):
            curve.setData(x[known], _level(values[known]), pen=pen)
        stems = np.column_stack([_level(0 * x), y])[suspect].ravel()
        self._stems.setData(x[suspect].repeat(2), stems, connect="pairs", pen=theme.bad)
        self._dots.setData(x=x[judged & ~suspect], y=y[judged & ~suspect], brush=theme.good)
        self._suspects.setData(x=x[suspect], y=y[suspect], brush=theme.bad)

    def _height(self, seconds: Floats) -> Floats:
        return np.log10(1 + seconds / SHORTEST_TIME) if self.logarithmic else seconds

    def _time_ticks(self, low: float, high: float, most: int) -> list[tuple[float, str]]:
        if self.logarithmic:
            return [(at, text.duration(SHORTEST_TIME * 10**at)) for at in round_numbers(0.5, high, most + 1, 1)]
        return [(at, text.duration(at)) for at in round_numbers(0, high, most + 1, SHORTEST_TIME)[1:]]


def _level(errors: Floats) -> Floats:
    """Zero lies on the floor, and what is no number at the top."""
    return np.asarray(np.log10(errors.clip(SMALLEST_ERROR, LARGEST_ERROR)))


def _error_ticks(low: float, high: float, most: int) -> list[tuple[float, str]]:
    return [(power, f"1e{power}" if power else "error 1") for power in range(0, -8, -2 if most > 4 else -3)]
