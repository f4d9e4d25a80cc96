"""The whole graph from top to bottom as a strip, with its faults, and the part that is in view."""

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QPen, QWheelEvent
from PySide6.QtWidgets import QWidget

from onnxscope_app.gui.arrays import Ints
from onnxscope_app.gui.panels.graph.canvas import Canvas
from onnxscope_app.gui.panels.graph.drawing import fill_rects
from onnxscope_app.gui.panels.graph.layout.routes import GAP
from onnxscope_app.gui.panels.graph.picture import Picture
from onnxscope_app.gui.panels.graph.scene import CARD, PlacedGraph
from onnxscope_app.gui.widgets import blend

WIDTH = 28
INSET = 8
SNAP = 4
"""A click this many pixels from a suspect goes to it."""


class Minimap(QWidget):
    def __init__(self, canvas: Canvas) -> None:
        super().__init__()
        self._canvas = canvas
        self._marks: tuple[Picture, int, Ints] | None = None
        self._rows: tuple[PlacedGraph, int, Ints] | None = None
        self.setFixedWidth(WIDTH)
        self.setAccessibleName("Overview of the graph")
        canvas.moved.connect(self.update)

    def y_of(self, picture: Picture, boxes: Ints) -> Ints:
        rects = picture.scene.rects
        middles = (rects[boxes, 1] + rects[boxes, 3]) / 2
        return np.asarray(INSET + (middles - picture.scene.bounds[1]) * self._scale(picture)).astype(np.intp)

    def paintEvent(self, event: QPaintEvent) -> None:
        if (picture := self._canvas.picture) is None:
            return
        theme = picture.theme
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(QColor(theme.panel))
            painter.drawRoundedRect(QRectF(self.rect()), 5, 5)
            painter.setRenderHint(QPainter.RenderHint.Antialiasing, False)
            ticks = self._ticks(picture)
            # Crowded ticks run together and are toned down, to let the faults stand out.
            pitch = (CARD[1] + GAP) * self._scale(picture)
            thick, strength = (min(pitch // 2, 4), 1.0) if pitch >= 4 else (pitch // 1 + 1, 0.55)
            colours = [theme.border, *(blend(theme.panel, colour, strength) for colour, _ in picture.colouring.legend)]
            for grade, colour in enumerate([*colours, theme.warning, theme.b, theme.bad]):
                y = np.flatnonzero(ticks == grade)[:, None] - thick // 2
                inset, height = (
                    (10, thick) if grade < len(colours) else (3 if colour == theme.bad else 7, max(thick, 3))
                )
                fill_rects(painter, y * (0, 1, 0, 1) + (inset, 0, WIDTH - inset, height), colour)

            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            if picture.cursor is not None:
                y = self.y_of(picture, np.array([picture.cursor]))[0]
                painter.setBrush(QColor(theme.text))
                painter.drawPolygon([QPointF(WIDTH - 7, y), QPointF(WIDTH, y - 4), QPointF(WIDTH, y + 4)])
            top, bottom = (
                INSET + (y - picture.scene.bounds[1]) * self._scale(picture) for y in self._canvas.area[1::2]
            )
            view = QRectF(1, top - 3, WIDTH - 2, bottom - top + 6) & QRectF(1, 1, WIDTH - 2, self.height() - 2)
            painter.setPen(QPen(QColor(theme.muted), 1.2))
            painter.setBrush(Qt.BrushStyle.NoBrush)
            painter.drawRoundedRect(view, 3, 3)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if (picture := self._canvas.picture) is None:
            return
        suspects = np.flatnonzero(picture.progress.suspect)
        distances = abs(self.y_of(picture, suspects) - event.position().y())
        if distances.size and distances.min() <= SNAP:
            self._canvas.put(*picture.scene.centres(suspects[distances.argmin()]))
        else:
            self.mouseMoveEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        """The trunk is at x = 0."""
        if picture := self._canvas.picture:
            self._canvas.put(0, picture.scene.bounds[1] + (event.position().y() - INSET) / self._scale(picture))

    def wheelEvent(self, event: QWheelEvent) -> None:
        self._canvas.wheelEvent(event)

    def _scale(self, picture: Picture) -> float:
        _, top, _, bottom = picture.scene.bounds
        return max(self.height() - 2 * INSET, 1) / (bottom - top + 1)

    def _ticks(self, picture: Picture) -> Ints:
        """For each row of pixels, the colour that matters most among its boxes, or -1."""
        if self._marks is None or self._marks[:2] != (picture, self.height()):
            progress, legend = picture.progress, len(picture.colouring.legend)
            grades = picture.lit_shades + 1
            for grade, flags in enumerate((progress.fell_back, picture.on_trail | picture.edited, progress.suspect), 1):
                grades[flags] = legend + grade
            ticks = np.full(self.height() + 2 * INSET, -1)
            if self._rows is None or self._rows[:2] != (picture.scene, self.height()):
                self._rows = picture.scene, self.height(), self.y_of(picture, np.arange(len(grades)))
            np.maximum.at(ticks, self._rows[2], grades)
            self._marks = picture, self.height(), ticks
        return self._marks[2]
