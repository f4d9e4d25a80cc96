"""The linked heatmaps: side by side, swiped or flickering."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from PySide6.QtCore import QEvent, QLineF, QPointF, QRectF, QSizeF, Qt, QTimer, Signal
from PySide6.QtGui import (
    QColor,
    QFont,
    QFontMetrics,
    QHideEvent,
    QImage,
    QMouseEvent,
    QPainter,
    QPen,
    QRegion,
    QShowEvent,
    QWheelEvent,
)
from PySide6.QtWidgets import QApplication

from onnxscope.tensors import Array
from onnxscope.tensors.planes import as_real
from onnxscope_app.gui.panels.tensor import axes
from onnxscope_app.gui.panels.tensor.look import Look, written
from onnxscope_app.gui.panels.tensor.patch import NO_PATCH, Patch, ReadPatch
from onnxscope_app.gui.panels.tensor.picture import Draw
from onnxscope_app.gui.panels.tensor.scene import Series, ShownPlane
from onnxscope_app.gui.panels.tensor.surface import Surface
from onnxscope_app.gui.panels.tensor.viewport import Viewport
from onnxscope_app.gui.session.worker import Worker

Cell = tuple[int, int]

_GAP = 8
_TITLE = 20
_DIM = 0xA0000000
_NUMBERS_FROM = QSizeF(34, 14)
_Align = Qt.AlignmentFlag


@dataclass(frozen=True)
class Pane:
    series: Series
    slot: QRectF
    image: QRectF
    """Where the plane lies; that of the larger lane, if they differ."""
    frame: QRectF
    """The part of it that is seen."""


class _ReadNumbers(ReadPatch): ...


class Heatmaps(Surface):
    pointed = Signal(object)
    """With the cell under the pointer, or None."""
    opened = Signal(str, int, int)
    """A double click: the lane, row and column."""
    clicked = Signal(int, int)

    def __init__(self, worker: Worker) -> None:
        super().__init__()
        self.scene: ShownPlane | None = None
        self.look = Look()
        self.viewport = Viewport()
        self.panes: list[Pane] = []
        self.marked: Cell | None = None
        self.names = "", ""
        """Of the rows and the columns."""
        self.tokens: Sequence[Sequence[str]] = (), ()
        """Along the rows and the columns, where those run along the text."""
        self.backdrop: QImage | None = None
        self._mode = "side"
        self._worker = worker
        self._numbers = NO_PATCH
        self._pointer: Cell | None = None
        self._grip: QPointF | None = None
        self._pressed = QPointF()
        self._lit: tuple[Cell, Cell, QImage] | None = None
        self._split = 0.5
        self._swiping = False
        self._flicker = QTimer(self, interval=450)
        self._flicker.timeout.connect(self._flip)
        self._showing: Series = "a"
        self.setMinimumHeight(80)

    def present(self, scene: ShownPlane | None, look: Look, mode: str = "side", marked: Cell | None = None) -> None:
        mode = mode if scene and len(scene.subject.sides) == 2 else "side"
        if (scene, look, mode, marked) == (self.scene, self.look, self._mode, self.marked):
            return
        if scene is not self.scene:
            self._worker.forget(_ReadNumbers)
            self._numbers = NO_PATCH
        if scene and scene.extent != self.viewport.extent:
            self.viewport, self._pointer = Viewport(scene.extent), None
        self.scene, self.look, self.theme, self._mode, self.marked = scene, look, look.theme, mode, marked
        self._keep_flickering()
        self.redraw()

    def light(self, cells: tuple[Array, Array] | None) -> None:
        """Dims all but the cells at these rows and columns."""
        if cells is None and self._lit is None:
            return
        self._lit = None
        if cells is not None:
            rows, columns = cells
            first = (int(rows.min()), int(columns.min())) if rows.size else (0, 0)
            shade = np.full(
                (rows.max(initial=0) + 1 - first[0], columns.max(initial=0) + 1 - first[1]), _DIM, np.uint32
            )
            shade[rows - first[0], columns - first[1]] = 0
            image = QImage(shade.data, shade.shape[1], shade.shape[0], QImage.Format.Format_ARGB32).copy()
            self._lit = first, (first[0] + image.height(), first[1] + image.width()) if rows.size else first, image
        self.reannotate()

    @property
    def lit(self) -> tuple[Cell, Cell] | None:
        """The first lit cell, and the one past the last."""
        return self._lit[:2] if self._lit else None

    def fit(self) -> None:
        self.viewport = Viewport(self.viewport.extent)
        self.redraw()

    def close_in(self) -> None:
        if self.panes and self.marked:
            self.viewport.close_in(self.panes[0].slot, *self.marked)
            self.redraw()

    def cell_area(self, pane: Pane, row: int, column: int) -> QRectF:
        height, width = pane.image.height() / self.viewport.extent[0], pane.image.width() / self.viewport.extent[1]
        return QRectF(pane.image.left() + column * width, pane.image.top() + row * height, width, height)

    def draws(self) -> list[Draw]:
        scene = self.scene
        self.panes = self._arrange(scene) if scene else []
        if not scene:
            return []
        self._fetch_numbers(scene)
        draws = []
        for pane in self.panes:
            if picture := scene.pictures.get(pane.series):
                count, rows, columns = picture.planes.shape
                whole = self.to_pixels(QRectF(pane.image.topLeft(), self.cell_area(pane, rows, columns).topLeft()))
                colouring = self.look.colouring(scene, pane.series)
                draws.append(Draw(picture, colouring, whole, self.to_pixels(pane.frame), count=count))
        return draws

    def annotate(self, painter: QPainter) -> None:
        for pane in self.panes:
            assert self.scene
            self._paint_title(painter, self.scene, pane)
            painter.setPen(self.theme.border)
            painter.drawRect(pane.frame.adjusted(-1, -1, 0, 0))
            self._paint_axes(painter, pane)
            painter.setClipRect(pane.frame)
            if pane.series in self.scene.pictures:
                if self.backdrop and self.look.overlay:
                    self._paint_backdrop(painter, pane, self.backdrop)
                if self._legible(self.scene):
                    self._paint_numbers(painter, self.scene, pane)
                elif remark := self.scene.remark(pane.series):
                    self._paint_remark(painter, pane, remark)
                self._paint_lit(painter, pane)
                self._paint_marks(painter, pane)
            else:
                reason = self.scene.subject.absent["a" if pane.series == "a" else "b"]
                painter.setPen(self.theme.muted)
                painter.drawText(
                    pane.frame.adjusted(8, 0, -8, 0), _Align.AlignCenter | Qt.TextFlag.TextWordWrap, reason
                )
            painter.setClipping(False)
        if self._mode == "swipe" and self.panes:
            edge = self.panes[1].frame
            painter.fillRect(QRectF(edge.left() - 1, edge.top(), 2, edge.height()), "#ffffff")
            painter.fillRect(QRectF(edge.left() - 4, edge.center().y() - 14, 8, 28), "#ffffff")

    def wheelEvent(self, event: QWheelEvent) -> None:
        if pane := self._pane_at(event.position()):
            self.viewport.magnify(pane.slot, 1.3 ** (event.angleDelta().y() / 120), event.position())
            self.redraw()
            self._point(event.position())

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if event.button() == Qt.MouseButton.LeftButton:
            self._grip, self._swiping = event.position(), self._on_divider(event.position())
            self._pressed = event.position()

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        still = (event.position() - self._pressed).manhattanLength() < QApplication.startDragDistance()
        if self._grip is not None and still and not self._swiping and (pane := self._pane_at(event.position())):
            self.clicked.emit(*self._cell(pane, event.position()))
        self._grip = None

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        at = event.position()
        if self._grip is not None and self.panes:
            slot = self.panes[0].slot
            if self._swiping:
                seen = self.panes[0].image & slot
                self._split = min(max((at.x() - seen.left()) / seen.width(), 0.01), 0.99)
            else:
                self.viewport.pan(slot, at - self._grip)
            self._grip = at
            self.redraw()
        self.setCursor(Qt.CursorShape.SplitHCursor if self._on_divider(at) else Qt.CursorShape.ArrowCursor)
        self._point(at)

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self._point(event.position())
        if self._pointer and (pane := self._pane_at(event.position())):
            self.opened.emit("a" if pane.series == "a" else "b", *self._pointer)

    def leaveEvent(self, event: QEvent) -> None:
        self._point(QPointF(-1, -1))

    def showEvent(self, event: QShowEvent) -> None:
        self._keep_flickering()

    def hideEvent(self, event: QHideEvent) -> None:
        self._flicker.stop()

    def _arrange(self, scene: ShownPlane) -> list[Pane]:
        if self._mode == "side":
            lanes: list[Series] = [*sorted([*scene.subject.sides, *scene.subject.absent])]
            series = list(dict.fromkeys([*lanes, *scene.pictures]))
            return [self._pane(*each) for each in zip(series, self._slots(len(series)), strict=True)]
        pane = self._pane(self._showing, self._slots(1)[0])
        if self._mode == "flicker":
            return [pane]
        left = round(self._split * pane.frame.width())
        return [
            Pane("a", pane.slot, pane.image, pane.frame.adjusted(0, 0, left - pane.frame.width(), 0)),
            Pane("b", pane.slot, pane.image, pane.frame.adjusted(left, 0, 0, 0)),
        ]

    def _pane(self, series: Series, slot: QRectF) -> Pane:
        image = self.viewport.image(slot)
        return Pane(series, slot, image, image & slot)

    def _slots(self, count: int) -> list[QRectF]:
        """In a row or a column: whichever gives the cells the more room on their tighter side."""
        left = axes.left_margin(self.viewport.extent[0], self.tokens[0])
        width, height = self.width() - left - 10, self.height() - 1 - 2 * axes.LINE
        in_row = QSizeF(max((width + _GAP) // count - _GAP, 1), max(height - _TITLE, 1))
        in_column = QSizeF(max(width, 1), max(height // count - _TITLE, 1))
        rows, columns = self.viewport.extent

        def tighter(room: QSizeF) -> float:
            size = self.viewport.fitted(room)
            return min(size.width() / columns, size.height() / rows)

        if tighter(in_column) > tighter(in_row):
            return [QRectF(QPointF(left, _TITLE + n * (in_column.height() + _TITLE)), in_column) for n in range(count)]
        return [QRectF(QPointF(left + n * (in_row.width() + _GAP), _TITLE), in_row) for n in range(count)]

    def _paint_axes(self, painter: QPainter, pane: Pane) -> None:
        """Panes in a row share the first one's rows, and panes in a column the last one's columns."""
        painter.save()
        font = painter.font()
        font.setPixelSize(10)
        painter.setFont(font)
        painter.setPen(self.theme.muted)
        seen, (rows, columns) = pane.image & pane.slot, self.viewport.extent
        if self._mode != "swipe" or pane is self.panes[0]:
            if pane.slot.left() == self.panes[0].slot.left():
                axes.paint_rows(painter, seen, pane.image, rows, self.names[0], self.tokens[0])
            if pane.slot.top() == self.panes[-1].slot.top():
                axes.paint_columns(painter, seen, pane.image, columns, self.names[1], self.tokens[1])
        painter.restore()

    def _paint_backdrop(self, painter: QPainter, pane: Pane, picture: QImage) -> None:
        across, down = picture.width() / pane.image.width(), picture.height() / pane.image.height()
        seen = pane.frame.translated(-pane.image.topLeft())
        source = QRectF(seen.x() * across, seen.y() * down, seen.width() * across, seen.height() * down)
        painter.setOpacity(0.45)
        painter.drawImage(pane.frame, picture, source)
        painter.setOpacity(1)

    def _paint_title(self, painter: QPainter, scene: ShownPlane, pane: Pane) -> None:
        painter.save()
        font = painter.font()
        font.setWeight(QFont.Weight.Bold)
        painter.setFont(font)
        painter.setPen(self.look.ink(pane.series))
        left, right, side = pane.frame.left(), pane.slot.right(), _Align.AlignLeft
        # A swipe's titles stand on either side of its divider, and so have room however narrow the tensor is.
        if self._mode == "swipe" and pane.series == "a":
            left, right, side = pane.slot.left(), pane.frame.right() - _GAP, _Align.AlignRight
        elif self._mode == "swipe":
            left += _GAP
        room = QRectF(left, pane.frame.top() - _TITLE, right - left, _TITLE)
        title = self.look.title(scene, pane.series)
        title = painter.fontMetrics().elidedText(title, Qt.TextElideMode.ElideRight, int(room.width()))
        painter.drawText(room, side | _Align.AlignVCenter, title)
        painter.restore()

    def _paint_numbers(self, painter: QPainter, scene: ShownPlane, pane: Pane) -> None:
        values = self._numbers.values.get(pane.series)
        if values is None:
            return
        painter.save()
        font, area = painter.font(), self.cell_area(pane, 0, 0)
        left, top, width, height = area.left(), area.top(), area.width(), area.height()
        font.setPixelSize(min(max(int(width / 5.6), 9), 13))
        painter.setFont(font)
        shades = self.look.colouring(scene, pane.series).pixels(as_real(values))
        xs = left + np.array(self._numbers.columns[: shades.shape[1]]) * width
        ys = top + np.array(self._numbers.rows[: shades.shape[0]]) * height
        frame, light, face = pane.frame, _brightness(shades) > 130, font.toString()
        seen = np.outer(
            (ys > frame.top() - height) & (ys < frame.bottom()), (xs > frame.left() - width) & (xs < frame.right())
        )
        for ink, cells in (("#000000", seen & light), ("#ffffff", seen & ~light)):
            painter.setPen(ink)
            rows, columns = cells.nonzero()
            for x, y, value in zip(xs[columns].tolist(), ys[rows].tolist(), values[0][cells], strict=True):
                words = _in_cell(value.tobytes(), values.dtype, width, face)
                painter.drawText(QRectF(x, y, width, height), _Align.AlignCenter, words)
        painter.restore()

    def _paint_remark(self, painter: QPainter, pane: Pane, remark: str) -> None:
        area = painter.boundingRect(pane.frame, _Align.AlignCenter, remark).adjusted(-8, -3, 8, 3)
        painter.fillRect(area, self.theme.panel)
        painter.setPen(self.theme.muted)
        painter.drawText(area, _Align.AlignCenter, remark)

    def _paint_lit(self, painter: QPainter, pane: Pane) -> None:
        if not self._lit:
            return
        first, end, shade = self._lit
        box = QRectF(self.cell_area(pane, *first).topLeft(), self.cell_area(pane, *end).topLeft())
        painter.setClipRegion(QRegion(pane.frame.toRect()) - QRegion((box & pane.frame).toRect()))
        painter.fillRect(pane.frame, QColor.fromRgba(_DIM))
        painter.setClipRect(pane.frame)
        if first != end:
            painter.drawImage(box, shade)
            painter.setPen(QPen(QColor("#ffffff"), 1))
            painter.drawRect(box.adjusted(-1, -1, 0, 0))

    def _paint_marks(self, painter: QPainter, pane: Pane) -> None:
        if self._pointer:
            cell, frame = self.cell_area(pane, *self._pointer), pane.frame
            x, y = math.floor(cell.center().x()), math.floor(cell.center().y())
            painter.setPen(QColor(255, 255, 255, 110))
            painter.drawLines([
                QLineF(frame.left(), y, cell.left() - 2, y), QLineF(cell.right() + 1, y, frame.right(), y),
                QLineF(x, frame.top(), x, cell.top() - 2), QLineF(x, cell.bottom() + 1, x, frame.bottom()),
            ])  # fmt: skip
        if self.marked and (cell := self.cell_area(pane, *self.marked)).intersects(pane.frame):
            across, down = (max((16 - side) / 2, -1) for side in (cell.width(), cell.height()))
            painter.setClipRect(pane.frame.adjusted(-8, -8, 8, 8) if max(across, down) > 0 else pane.frame)
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            for pen in (QPen(QColor(0, 0, 0, 170), 3.5), QPen(QColor(self.theme.bad), 1.5)):
                painter.setPen(pen)
                painter.drawRoundedRect(cell.adjusted(-across, -down, across, down), 4, 4)
            painter.setRenderHint(QPainter.RenderHint.Antialiasing, False)

    def _legible(self, scene: ShownPlane) -> bool:
        cell = self.cell_area(self.panes[0], 0, 0)
        return not scene.rgb and cell.width() >= _NUMBERS_FROM.width() and cell.height() >= _NUMBERS_FROM.height()

    def _fetch_numbers(self, scene: ShownPlane) -> None:
        if self._legible(scene):
            pane = self.panes[0]
            first, last = self._cell(pane, pane.slot.topLeft()), self._cell(pane, pane.slot.bottomRight())
            if not (self._numbers.covers(*first) and self._numbers.covers(*last)):
                rows, columns = (range(max(start - 2, 0), end + 3) for start, end in zip(first, last, strict=True))
                self._worker.ask(_ReadNumbers(scene, rows, columns), self._show_numbers)

    def _show_numbers(self, patch: Patch) -> None:
        self._numbers = patch
        self.reannotate()

    def _cell(self, pane: Pane, at: QPointF) -> Cell:
        """The nearest."""
        (rows, columns), inside = self.viewport.extent, at - pane.image.topLeft()
        row, column = int(inside.y() / pane.image.height() * rows), int(inside.x() / pane.image.width() * columns)
        return min(max(row, 0), rows - 1), min(max(column, 0), columns - 1)

    def _pane_at(self, at: QPointF) -> Pane | None:
        return next((pane for pane in self.panes if pane.frame.contains(at)), None)

    def _on_divider(self, at: QPointF) -> bool:
        return self._mode == "swipe" and bool(self.panes) and abs(at.x() - self.panes[1].frame.left()) < 8

    def _point(self, at: QPointF) -> None:
        pane = self._pane_at(at)
        cell = self._cell(pane, at) if pane else None
        if cell != self._pointer:
            self._pointer = cell
            self.reannotate()
            self.pointed.emit(cell)

    def _keep_flickering(self) -> None:
        if self._mode != "flicker":
            self._flicker.stop()
        elif self.isVisible() and not self._flicker.isActive():
            self._flicker.start()

    def _flip(self) -> None:
        self._showing = "b" if self._showing == "a" else "a"
        self.redraw()


@lru_cache(8192)
def _in_cell(bits: bytes, dtype: np.dtype[Any], width: float, face: str) -> str:
    """The longest form that fits. Remembered by bits, as NaN equals nothing and 0 equals −0."""
    value, font = np.frombuffer(bits, dtype)[0], QFont()
    font.fromString(face)
    forms = written(value, brief=True), f"{float(value):.2g}".replace("e+0", "e").replace("e-0", "e-")
    return next((form for form in forms if QFontMetrics(font).horizontalAdvance(form) < width), "…")


def _brightness(pixels: Array) -> Array:
    return np.asarray(0.3 * (pixels >> 16 & 255) + 0.59 * (pixels >> 8 & 255) + 0.11 * (pixels & 255))
