"""Draws the steps in view: both lanes' time above, and the errors below."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPen

from onnxscope import text
from onnxscope_app.gui.arrays import Flags, Floats, Ints
from onnxscope_app.gui.drawing import draw_lines, fill_rects, font, metrics
from onnxscope_app.gui.step_log import FALLBACK, Columns, worst
from onnxscope_app.gui.widgets import blend
from onnxscope_resources.theme import Theme

LEFT, RIGHT, TOP, BOTTOM = 92, 62, 19, 7
NARROWEST = 4.0
"""Steps that would be narrower share a slot, which shows the largest of their values."""
SMALLEST_ERROR, LARGEST_ERROR = 1e-8, 10.0
SHORTEST_TIME = 1e-6
TEXT = 11


@dataclass(frozen=True, eq=False)
class Chart:
    steps: Columns
    first: float
    span: float
    """The steps in view, which may reach past those that have run."""
    size: QRectF
    compared: bool
    logarithmic: bool

    @cached_property
    def plot(self) -> QRectF:
        return self.size.adjusted(LEFT, TOP, -RIGHT, -BOTTOM)

    @property
    def time_band(self) -> QRectF:
        return self.plot.adjusted(0, 0, 0, -round(self.plot.height() * 0.55) if self.compared else 0)

    @property
    def error_band(self) -> QRectF:
        return self.plot.adjusted(0, self.time_band.height() + 11, 0, 0)

    @property
    def pitch(self) -> float:
        """Pixels for each step."""
        return max(self.plot.width(), 1) / self.span

    @property
    def per_slot(self) -> int:
        return math.ceil(NARROWEST / self.pitch)

    @cached_property
    def starts(self) -> Ints:
        """The first step of each slot. Slots keep their steps as the view pans, so that bars do not flicker."""
        end = min(math.ceil(self.first + self.span), len(self.steps))
        return np.arange(int(self.first) // self.per_slot * self.per_slot, end, self.per_slot)

    @cached_property
    def middles(self) -> Floats:
        return np.asarray(self.plot.left() + (self.starts + self.per_slot / 2 - self.first) * self.pitch)

    def x_of(self, step: float) -> float:
        return self.plot.left() + (step - self.first) * self.pitch

    def largest(self, values: Floats) -> Floats:
        """In each slot; NaN if it has no value."""
        if not self.starts.size:
            return np.zeros(0)
        return np.fmax.reduceat(values[: self.starts[-1] + self.per_slot], self.starts, dtype=float)

    def step_at(self, point: QPointF) -> int | None:
        """Where steps are crowded, the one that stands out near the point: the slowest, or the worst."""
        here = self.first + (point.x() - self.plot.left()) / self.pitch
        if point.x() < self.plot.left():
            return None
        start = int(here) // self.per_slot * self.per_slot
        near = self.steps[start : start + self.per_slot]
        if not len(near):
            return None
        if self.compared and point.y() > self.time_band.bottom() + 4:
            return start + worst(near)
        return start + int(np.fmax(np.fmax(near["a"], near["b"]), 0).argmax())

    def y_of_error(self, errors: Floats) -> Floats:
        """Zero lies on the floor, and what is no number at the top."""
        band = self.error_band
        height = np.log(errors.clip(SMALLEST_ERROR, LARGEST_ERROR) / SMALLEST_ERROR)
        return np.asarray(band.bottom() - band.height() * height / math.log(LARGEST_ERROR / SMALLEST_ERROR))


def draw_times(painter: QPainter, chart: Chart, theme: Theme, cursor: int) -> None:
    """Steps past the cursor are dimmed."""
    band, steps = chart.time_band, chart.steps
    lanes = [(chart.largest(steps["a"]), theme.a), (chart.largest(steps["b"]), theme.b)][: 1 + chart.compared]
    slowest = max(float(np.fmax.reduce(times, initial=SHORTEST_TIME)) for times, _ in lanes)
    _axis(painter, band, "time", theme, {band.top() + 4: text.duration(slowest)} if len(steps) else {})
    slot = chart.pitch * chart.per_slot
    width = max(min(round(slot * 0.76 / len(lanes)), 22), 2)
    painter.setClipRect(chart.plot.adjusted(0, -4, 0, 4))
    for place, (times, colour) in enumerate(lanes):
        shares = times / slowest
        if chart.logarithmic:
            shares = np.log1p(times / SHORTEST_TIME) / math.log1p(slowest / SHORTEST_TIME)
        left = np.round(chart.middles + (place - len(lanes) / 2) * width)
        top = band.bottom() - np.ceil(shares * band.height())
        bars = np.column_stack([left, top, left + width, np.full_like(left, band.bottom())])
        done = chart.starts < cursor
        fill_rects(painter, bars[(times > 0) & done], colour)
        fill_rects(painter, bars[(times > 0) & ~done], blend(theme.panel, colour, 0.33))
    x = chart.middles[chart.largest(steps["placement"]) == FALLBACK]
    fill_rects(painter, _around(x, np.full_like(x, band.bottom() + 3), width, 1), theme.warning)
    painter.setClipping(False)


def draw_errors(painter: QPainter, chart: Chart, theme: Theme) -> None:
    band, steps, x = chart.error_band, chart.steps, chart.middles
    levels = np.array([1e-6, 1e-4, 1e-2, 1] if band.height() > 110 else [1e-6, 1e-3, 1])
    ticks = dict(zip(chart.y_of_error(levels).tolist(), (f"1e{round(math.log10(at))}" for at in levels), strict=True))
    _axis(painter, band, "error", theme, {y: "1" if words == "1e0" else words for y, words in ticks.items()})
    if not x.size:
        return
    painter.setClipRect(chart.plot.adjusted(0, 0, 0, BOTTOM))
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    tolerance = _tolerance(painter, chart, theme)

    # Shape arithmetic is exact, and would pull the curve to the floor between any two real nodes.
    accumulated = chart.largest(np.where(steps["static"] & (steps["accumulated"] == 0), np.nan, steps["accumulated"]))
    local, suspect = chart.largest(steps["local"]), chart.largest(steps["suspect"]) > 0
    judged, y = ~np.isnan(local), chart.y_of_error(local)
    _curve(painter, x, y, local > 0, blend(theme.panel, theme.good, 0.55), 1)
    _curve(painter, x, chart.y_of_error(accumulated), accumulated >= 0, theme.text, 1)
    dot = 1.5 if chart.pitch > 6 else 1
    fill_rects(painter, _around(x, y, dot, dot)[judged & ~suspect], theme.good)
    draw_lines(painter, np.column_stack([x, np.full_like(x, band.bottom()), x, y])[suspect], theme.bad)
    fill_rects(painter, _around(x, y, 2.5, 2.5)[suspect], theme.bad)
    painter.setRenderHint(QPainter.RenderHint.Antialiasing, False)
    painter.setClipping(False)
    painter.setPen(QColor(theme.muted))
    painter.setFont(font(10))
    level = float(chart.y_of_error(np.array(tolerance)))
    painter.drawText(QPointF(band.right() + 6, level - 1), "tolerance")
    painter.drawText(QPointF(band.right() + 6, level + 10), text.error(tolerance))


def draw_legend(painter: QPainter, chart: Chart, entries: list[tuple[str, str]], place: str, theme: Theme) -> None:
    """As many entries as fit beside `place`, which says what is in view."""
    painter.setFont(font(TEXT))
    painter.setPen(QColor(theme.muted))
    end = chart.size.right() - 12 - metrics(TEXT).horizontalAdvance(place)
    painter.drawText(QPointF(end, 12), place)
    x = chart.plot.left()
    for colour, meaning in entries:
        width = metrics(TEXT).horizontalAdvance(meaning) + 26
        if x + width > end:
            return
        painter.fillRect(QRectF(x, 4, 8, 8), QColor(colour))
        painter.drawText(QPointF(x + 12, 12), meaning)
        x += width


def _tolerance(painter: QPainter, chart: Chart, theme: Theme) -> float:
    """Returns the usual one, which is a line right across. Steps held to another get a dash each."""
    tolerances = chart.largest(chart.steps["tolerance"])
    judged = tolerances[chart.largest(chart.steps["local"]) >= 0]
    values, counts = np.unique(judged if judged.size else tolerances, return_counts=True)
    usual = values[counts.argmax()]
    y, band = float(chart.y_of_error(np.array(usual))), chart.error_band
    painter.setPen(QPen(QColor(theme.muted), 1, Qt.PenStyle.DashLine))
    painter.drawLine(QPointF(band.left(), int(y) + 0.5), QPointF(band.right(), int(y) + 0.5))
    dashes = _around(chart.middles, chart.y_of_error(tolerances), chart.pitch * chart.per_slot / 2, 0)
    draw_lines(painter, dashes[tolerances != usual], theme.muted)
    return float(usual)


def _axis(painter: QPainter, band: QRectF, name: str, theme: Theme, ticks: dict[float, str]) -> None:
    painter.setPen(QColor(theme.border))
    painter.drawLine(band.bottomLeft(), band.bottomRight())
    painter.setPen(QColor(theme.muted))
    painter.setFont(font(12))
    painter.drawText(QPointF(12, band.center().y() + 7), name)
    painter.setFont(font(10))
    for y, words in ticks.items():
        painter.drawText(QPointF(band.left() - 6 - metrics(10).horizontalAdvance(words), y + 3), words)
    painter.setFont(font(TEXT))


def _curve(painter: QPainter, x: Floats, y: Floats, known: Flags, colour: str, width: float) -> None:
    x, y = x[known], y[known]
    draw_lines(painter, np.column_stack([x[:-1], y[:-1], x[1:], y[1:]]), colour, width)


def _around(x: Floats, y: Floats, across: float, down: float) -> Floats:
    return np.column_stack([x - across, y - down, x + across, y + down])
