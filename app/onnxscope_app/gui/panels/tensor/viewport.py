"""The zoom and pan that all panes share."""

from dataclasses import dataclass

from PySide6.QtCore import QPointF, QRectF, QSizeF

from onnxscope_app.gui.panels.tensor.picture import SQUARE_UP_TO

_LARGEST_CELL = 96
_LARGEST_IMAGE = 1 << 28
"""Pixel coordinates must fit 32 bits."""


@dataclass
class Viewport:
    extent: tuple[int, int] = (1, 1)
    """Rows and columns."""
    zoom: float = 1.0
    x: float = 0.5
    y: float = 0.5
    """The middle of the view, as shares of the plane."""

    @property
    def stretched(self) -> bool:
        return max(self.extent) > SQUARE_UP_TO * min(self.extent)

    def image(self, slot: QRectF) -> QRectF:
        """Where the whole plane lies, for the pane that shows it in `slot`."""
        size = self._size(slot.size(), self.zoom)
        left = _start(slot.left(), slot.width(), size.width(), self.x)
        return QRectF(QPointF(left, _start(slot.top(), slot.height(), size.height(), self.y)), size)

    def fitted(self, room: QSizeF) -> QSizeF:
        return self._size(room, 1.0)

    def magnify(self, slot: QRectF, factor: float, about: QPointF) -> None:
        before, fit = self.image(slot), self.fitted(slot.size())
        deepest = max(_limit(self.extent[1]) / fit.width(), _limit(self.extent[0]) / fit.height())
        self.zoom = max(min(self.zoom * factor, deepest), 1.0)
        after, inward = self.image(slot), slot.center() - about
        self.x = (about.x() - before.left()) / before.width() + inward.x() / after.width()
        self.y = (about.y() - before.top()) / before.height() + inward.y() / after.height()

    def pan(self, slot: QRectF, by: QPointF) -> None:
        image = self.image(slot)
        middle = slot.center() - by - image.topLeft()
        self.x, self.y = middle.x() / image.width(), middle.y() / image.height()

    def close_in(self, slot: QRectF, row: int, column: int) -> None:
        """On one cell, near enough to read its number."""
        fit = self.fitted(slot.size())
        self.zoom = max(self.zoom, 56 * self.extent[1] / fit.width(), 24 * self.extent[0] / fit.height())
        self.x, self.y = (column + 0.5) / self.extent[1], (row + 0.5) / self.extent[0]

    def _size(self, room: QSizeF, zoom: float) -> QSizeF:
        """Each side stops growing once its cells are large, so that stretched ones end up square."""
        rows, columns = self.extent
        across, down = room.width() / columns, room.height() / rows
        if not self.stretched:
            across = down = min(across, down)
        width, height = min(across * zoom * columns, _limit(columns)), min(down * zoom * rows, _limit(rows))
        return QSizeF(max(round(width), 1), max(round(height), 1))


def _limit(cells: int) -> int:
    return min(cells * _LARGEST_CELL, _LARGEST_IMAGE)


def _start(edge: float, room: float, size: float, middle: float) -> int:
    """Centred if it fits; otherwise with `middle` as near the centre as leaves no gap."""
    offset = (room - size) / 2 if size <= room else min(max(room / 2 - middle * size, room - size), 0)
    return round(edge + offset)
