"""Both lanes' values counted, with handles that set the range of the colours."""

import numpy as np
from PySide6.QtCore import QRectF, Qt, Signal
from PySide6.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from onnxscope import text
from onnxscope.tensors.colours import Scale
from onnxscope_app.gui.tensor.look import Look
from onnxscope_app.gui.tensor.scene import BINS, Histogram


class HistogramView(QWidget):
    """Heights are logarithmic, so that a single outlier has a bar."""

    limited = Signal(object)
    """With the low and the high value, or None for the automatic range."""

    def __init__(self) -> None:
        super().__init__()
        self.histogram: Histogram | None = None
        self._look = Look()
        self._limits = [0.0, 1.0]
        self._held: int | None = None
        self.setCursor(Qt.CursorShape.SplitHCursor)
        self.setToolTip("Drag a handle to set the range of the colours. Double-click to reset it.")

    def present(self, histogram: Histogram | None, look: Look, shown: Scale | None = None) -> None:
        self.histogram, self._look = histogram, look
        if shown:
            self._limits = [shown.low, shown.high]
        self.update()

    def handles(self) -> list[float]:
        assert self.histogram
        area = self._area
        return [area.left() + at * area.width() for at in self.histogram.scale.position(np.array(self._limits))]

    def paintEvent(self, event: QPaintEvent) -> None:
        theme, area = self._look.theme, self._area
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(QColor(theme.panel))
            painter.drawRoundedRect(self.rect(), 5, 5)
            if not (histogram := self.histogram):
                return
            tallest = np.log1p(max(1, *(counts.max() for counts in histogram.counts.values())))
            pitch = area.width() / BINS
            width = 0.85 * pitch / len(histogram.counts)
            for n, (lane, counts) in enumerate(histogram.counts.items()):
                ink = QColor(self._look.ink(lane))
                for at in np.flatnonzero(counts):
                    height = np.log1p(counts[at]) / tallest * area.height()
                    painter.fillRect(QRectF(area.left() + at * pitch + n * width, area.bottom(), width, -height), ink)
            veil = QColor(theme.panel)
            veil.setAlpha(120)
            for x, edge in zip(self.handles(), (area.left(), area.right()), strict=True):
                painter.fillRect(QRectF(x, area.top(), edge - x, area.height()), veil)
                painter.fillRect(QRectF(round(x) - 1, 3, 2, area.bottom() - 3), theme.text)
                painter.fillRect(QRectF(round(x) - 3, 3, 6, 10), theme.text)
            self._paint_axis(painter, histogram.scale)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if self.histogram:
            self._held = int(event.position().x() > sum(self.handles()) / 2)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self.histogram and self._held is not None:
            area, other = self._area, self.handles()[1 - self._held]
            x = max(event.position().x(), other + 2) if self._held else min(event.position().x(), other - 2)
            self._limits[self._held] = self.histogram.scale.value(min(max((x - area.left()) / area.width(), 0), 1))
            self.limited.emit(tuple(self._limits))

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        self._held = None

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self.limited.emit(None)

    @property
    def _area(self) -> QRectF:
        return QRectF(self.rect()).adjusted(8, 6, -8, -15)

    def _paint_axis(self, painter: QPainter, scale: Scale) -> None:
        font, area, align = painter.font(), self._area, Qt.AlignmentFlag
        font.setPixelSize(10)
        painter.setFont(font)
        painter.setPen(self._look.theme.muted)
        line = QRectF(area.left(), area.bottom(), area.width(), 15)
        for value, side in (
            (scale.low, align.AlignLeft),
            (scale.value(0.5), align.AlignHCenter),
            (scale.high, align.AlignRight),
        ):
            painter.drawText(line, side | align.AlignVCenter, text.number(value))
