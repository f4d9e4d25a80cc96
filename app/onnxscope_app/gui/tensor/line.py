"""One row of both lanes as curves, over their difference."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from PySide6.QtCore import QEvent, QLineF, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QPen, QWheelEvent
from PySide6.QtWidgets import QWidget

from onnxscope import text
from onnxscope.tensors import Array
from onnxscope.tensors.colours import Scale
from onnxscope.tensors.planes import Planes, as_real, block_for
from onnxscope_app.gui.drawing import draw_lines
from onnxscope_app.gui.tensor.look import Look
from onnxscope_app.gui.tensor.reader import Reader
from onnxscope_app.gui.tensor.scene import Series, ShownPlane

_POINTS = 1024
_Align = Qt.AlignmentFlag


@dataclass(frozen=True)
class Curve:
    """Where elements outnumber pixels it passes through the extremes of each block, so that no spike is lost."""

    columns: Array
    values: Array

    @staticmethod
    def read(planes: Planes, row: int, first: int, end: int) -> Curve:
        block = block_for(end - first, _POINTS)
        first -= first % block
        part = planes.cut(slice(1), slice(row, row + 1), slice(first, end))
        if 0 in part.shape:
            return Curve(np.empty(0), np.empty(0))
        edges = [part] if block == 1 else [part.shrink(1, block, centre) for centre in (math.inf, -math.inf)]
        values = np.stack([as_real(edge.numpy()).ravel() for edge in edges], 1)
        return Curve(np.repeat(first + block * (np.arange(len(values)) + 0.5), len(edges)), values.ravel())


class LinePlot(QWidget):
    pointed = Signal(object)
    """With the cell under the pointer, or None."""

    def __init__(self, reader: Reader) -> None:
        super().__init__()
        self.curves: dict[Series, Curve] = {}
        self._reader = reader
        self._scene: ShownPlane | None = None
        self._look = Look()
        self._length = 1
        self._first, self._span = 0.0, 1.0
        self._marked: tuple[int, int] | None = None
        self._pointer: int | None = None
        self._grip: float | None = None
        self.setMouseTracking(True)

    def present(self, scene: ShownPlane | None, look: Look, marked: tuple[int, int] | None = None) -> None:
        changed = scene is not self._scene
        self._scene, self._look, self._marked = scene, look, marked
        if changed:
            self._reader.cancel("line")
            self.curves = {}
            if scene and scene.extent[1] != self._length:
                self._length, self._first, self._span = scene.extent[1], 0, scene.extent[1]
            self._move(self._first, self._span)
        self.update()

    def fit(self) -> None:
        self._move(0, self._length)

    def close_in(self) -> None:
        if self._marked:
            self._move(self._marked[1] - 32, 64)

    def paintEvent(self, event: QPaintEvent) -> None:
        if not (self._scene and self.curves):
            return
        area = self._area
        lanes: list[Series] = [series for series in self.curves if series != "gap"]
        with QPainter(self) as painter:
            if "gap" in self.curves:
                split = round(0.68 * area.height())
                self._paint_plot(painter, area.adjusted(0, 0, 0, split - area.height()), lanes)
                self._paint_plot(painter, area.adjusted(0, split + 22, 0, 0), ["gap"])
            else:
                self._paint_plot(painter, area, lanes)
            painter.setPen(self._look.theme.muted)
            under = QRectF(area.left(), area.bottom(), area.width(), 18)
            for x, side in ((area.left(), _Align.AlignLeft), (area.right(), _Align.AlignRight)):
                painter.drawText(under, side | _Align.AlignVCenter, f"{self._column(x):,}")

    def wheelEvent(self, event: QWheelEvent) -> None:
        share = (event.position().x() - self._area.left()) / self._area.width()
        span = max(self._span / 1.3 ** (event.angleDelta().y() / 120), min(8, self._length))
        self._move(self._first + share * (self._span - span), span)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._grip = event.position().x()

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        self._grip = None

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        x = event.position().x()
        if self._grip is not None:
            self._move(self._first - (x - self._grip) / self._area.width() * self._span, self._span)
            self._grip = x
        self._point(self._column(x))

    def leaveEvent(self, event: QEvent) -> None:
        self._point(None)

    @property
    def _area(self) -> QRectF:
        return QRectF(self.rect()).adjusted(self.fontMetrics().horizontalAdvance("-0.0008888") + 6, 20, -1, -18)

    @property
    def _row(self) -> int:
        assert self._scene
        slicing = self._scene.slicing
        return 0 if slicing.rows is None else slicing.index[slicing.rows]

    def _column(self, x: float) -> int:
        share = min(max((x - self._area.left()) / self._area.width(), 0), 1)
        return min(int(self._first + share * self._span), self._length - 1)

    def _x(self, columns: Array) -> Array:
        return np.asarray(self._area.left() + (columns - self._first) / self._span * self._area.width())

    def _point(self, column: int | None) -> None:
        if self._scene and column != self._pointer:
            self._pointer = column
            self.pointed.emit(None if column is None else (self._row, column))
            self.update()

    def _move(self, first: float, span: float) -> None:
        self._span = min(span, self._length)
        self._first = min(max(first, 0), self._length - self._span)
        if scene := self._scene:
            row, start, end = self._row, max(int(self._first) - 1, 0), math.ceil(self._first + self._span) + 1
            planes = scene.planes.items()
            self._reader.ask(
                "line", lambda _: {key: Curve.read(each, row, start, end) for key, each in planes}, self._show
            )
        self.update()

    def _show(self, curves: dict[Series, Curve]) -> None:
        self.curves = curves
        self.update()

    def _paint_plot(self, painter: QPainter, area: QRectF, shown: list[Series]) -> None:
        assert self._scene
        look, values = self._look, np.concatenate([self.curves[series].values for series in shown])
        finite = values[np.isfinite(values)]
        limits = None if shown == ["gap"] else look.limits
        low, high = limits or (finite.min(initial=np.inf), finite.max(initial=-np.inf))
        scale = Scale.spanning(low, high, look.log)
        painter.fillRect(area, look.theme.panel)
        painter.setPen(look.theme.muted)
        ends = (scale.high, _Align.AlignTop), (scale.low, _Align.AlignBottom)
        for value, side in ends[: 2 if area.height() >= 2 * painter.fontMetrics().height() else 1]:
            painter.drawText(
                QRectF(0, area.top(), area.left() - 6, area.height()), side | _Align.AlignRight, text.number(value)
            )
        left = area.left()
        for series in shown:
            title = look.title(self._scene, series)
            painter.setPen(look.ink(series))
            painter.drawText(QPointF(left, area.top() - 6), title)
            left += painter.fontMetrics().horizontalAdvance(title) + 20
        painter.setClipRect(area)
        for series in shown:
            self._paint_curve(painter, area.adjusted(0, 4, 0, -4), self.curves[series], scale, look.ink(series))
        marked = self._marked[1] if self._marked and self._marked[0] == self._row else None
        for column, ink in ((self._pointer, look.theme.muted), (marked, look.theme.bad)):
            if column is not None:
                x = float(self._x(np.array(column + 0.5)))
                painter.setPen(QPen(QColor(ink), 1, Qt.PenStyle.DashLine))
                painter.drawLine(QLineF(x, area.top(), x, area.bottom()))
        painter.setClipping(False)

    def _paint_curve(self, painter: QPainter, area: QRectF, curve: Curve, scale: Scale, ink: str) -> None:
        theme, good = self._look.theme, np.isfinite(curve.values)
        xs, ys = self._x(curve.columns), area.bottom() - scale.position(curve.values) * area.height()
        for odd, colour in ((np.isinf(curve.values), theme.inf), (np.isnan(curve.values), theme.nan)):
            at = np.unique(xs[odd].round())
            marks = np.stack(np.broadcast_arrays(at, area.top(), at, area.bottom()), 1)
            draw_lines(painter, marks, theme.muted, 4)  # white would vanish in the light theme
            draw_lines(painter, marks, colour, 2)
        points = np.stack([xs, ys], 1)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        draw_lines(painter, np.hstack([points[:-1], points[1:]])[good[:-1] & good[1:]], ink)
        if len(points) < area.width() / 6:
            painter.setPen(QColor(ink))
            for x, y in points[good]:
                painter.drawEllipse(QPointF(x, y), 2, 2)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing, False)
