"""Every channel as a small heatmap, worst first."""

from PySide6.QtCore import QPointF, QRectF, QSizeF, Qt, Signal
from PySide6.QtGui import QColor, QMouseEvent, QPainter, QPen, QWheelEvent
from PySide6.QtWidgets import QScrollBar

from onnxscope_app.gui.panels.tensor.look import Look
from onnxscope_app.gui.panels.tensor.picture import SQUARE_UP_TO, Draw
from onnxscope_app.gui.panels.tensor.scene import TILE_CELLS, Channels
from onnxscope_app.gui.panels.tensor.surface import Surface

SMALL_TILE = TILE_CELLS // 2
GAP = 5


class Mosaic(Surface):
    """Each tile has a colour range of its own, unless the user has set one."""

    chosen = Signal(int)
    opened = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.channels: Channels | None = None
        self.tiles: dict[int, QRectF] = {}
        """Of the channels in view."""
        self.scroll_bar = QScrollBar()
        self.scroll_bar.valueChanged.connect(self.redraw)
        policy = self.scroll_bar.sizePolicy()
        policy.setRetainSizeWhenHidden(True)
        self.scroll_bar.setSizePolicy(policy)
        self._look = Look()
        self._current = 0
        self._large = False
        self._across = 1
        """As last drawn. When that changes, the same channels stay in view."""

    def present(self, channels: Channels | None, look: Look, current: int = 0, large: bool = False) -> None:
        """A new ranking is shown from its top. Otherwise the current channel is brought into view."""
        new, moved = channels is not self.channels, (current, large) != (self._current, self._large)
        if not (new or moved or look != self._look):
            return
        self.channels, self._look, self.theme, self._current, self._large = channels, look, look.theme, current, large
        if new:
            self.tiles = {}
            self.scroll_bar.setValue(0)
        self.redraw()
        if channels and (not channels.ranked if new else moved) and current not in self.tiles:
            self.scroll_bar.setValue(channels.order.index(current % len(channels.order)) // self._grid()[1])

    def draws(self) -> list[Draw]:
        if not (channels := self.channels):
            self.tiles = {}
            return []
        side, across, down = self._grid()
        top = self.scroll_bar.value() * self._across // across
        if across != self._across and self._current in self.tiles and self._current in channels.order:
            row = channels.order.index(self._current) // across
            top = min(max(top, row - down + 1), row)
        self._across = across
        self.scroll_bar.setPageStep(down)
        self.scroll_bar.setMaximum(max(-(-len(channels.order) // across) - down, 0))
        self.scroll_bar.setValue(top)
        self.scroll_bar.setVisible(self.scroll_bar.maximum() > 0)
        first, pitch = self.scroll_bar.value() * across, side.height() + GAP
        spread = (self.width() - 4 + GAP) // across
        self.tiles = {
            channel: QRectF(QPointF(2 + n % across * spread, 2 + n // across * pitch), side)
            for n, channel in enumerate(channels.order[first : first + across * (down + self._large)])
        }
        survey, clip = channels.survey, self.to_pixels(QRectF(self.rect()))
        return [
            Draw(
                channels.picture,
                self._look.spanning(survey.minimum[at], survey.maximum[at], channels.subject),
                self.to_pixels(tile),
                clip,
                at,
            )
            for at, tile in self.tiles.items()
        ]

    def annotate(self, painter: QPainter) -> None:
        font = painter.font()
        font.setPixelSize(10)
        painter.setFont(font)
        for channel, tile in self.tiles.items():
            tag = QRectF(tile.left(), tile.bottom() - 12, painter.fontMetrics().horizontalAdvance(str(channel)) + 6, 12)
            painter.fillRect(tag, QColor(0, 0, 0, 120))
            painter.setPen("#e8e8e8")
            painter.drawText(tag, Qt.AlignmentFlag.AlignCenter, str(channel))
        if self._current in self.tiles:
            for colour, outward in ((self.theme.canvas, 0), (self.theme.text, 1)):
                painter.setPen(QPen(QColor(colour), 2))
                painter.drawRect(self.tiles[self._current].adjusted(-outward, -outward, outward, outward))

    def wheelEvent(self, event: QWheelEvent) -> None:
        self.scroll_bar.event(event)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if (channel := self._channel_at(event.position())) is not None:
            self.chosen.emit(channel)

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        if self._channel_at(event.position()) is not None:
            self.opened.emit()

    def _channel_at(self, at: QPointF) -> int | None:
        return next((channel for channel, tile in self.tiles.items() if tile.contains(at)), None)

    def _grid(self) -> tuple[QSizeF, int, int]:
        """A tile's size, which has the map's proportions within limits, and how many whole ones fit across and down."""
        rows, columns = self.channels.extent if self.channels else (1, 1)
        aspect = min(max(columns / rows, 1 / SQUARE_UP_TO), SQUARE_UP_TO)
        wide = round(TILE_CELLS * aspect**0.5 if self._large else SMALL_TILE * aspect)
        width, height = self.width() - 4 + GAP, self.height() - 4 + GAP
        across = max(width // (wide + GAP), 1)
        if self._large:
            wide = max(width // across - GAP, 1)
        high = max(round(wide / aspect), 1) if self._large else SMALL_TILE
        return QSizeF(wide, high), across, max(height // (high + GAP), 1)
