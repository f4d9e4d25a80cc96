"""The one interface through which heatmaps are drawn, whether their values are in a GL buffer or a numpy array."""

from __future__ import annotations

from PySide6.QtCore import QPointF, QRect, QRectF, Qt
from PySide6.QtGui import QColor, QImage, QPainter, QPaintEvent, QResizeEvent
from PySide6.QtWidgets import QWidget

from onnxscope_app.gui import opengl
from onnxscope_app.gui.panels.tensor.buffers import BufferLayer
from onnxscope_app.gui.panels.tensor.picture import Draw
from onnxscope_resources.theme import DARK


class Surface(QWidget):
    """Buffers are drawn in a GL layer, which exists only with OpenGL 4.3. Arrays and annotations are painted over it.

    So moving the pointer redraws no heatmap, and Qt's painter never shares a context's state with us.
    """

    def __init__(self) -> None:
        super().__init__()
        self.theme = DARK
        self.drawn: list[Draw] = []
        self._images: list[tuple[QPointF, QImage]] | None = None
        self._ratio = 1.0
        self._buffers = None if opengl.unavailable() else BufferLayer(self)
        self._overlay = _Overlay(self)
        for layer in self._layers:
            layer.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self.setMouseTracking(True)

    def draws(self) -> list[Draw]:
        raise NotImplementedError

    def annotate(self, painter: QPainter) -> None:
        raise NotImplementedError

    def redraw(self) -> None:
        """After anything that `draws` depends on has changed."""
        self._ratio = self.devicePixelRatioF()
        self.drawn, self._images = [draw for draw in self.draws() if not draw.target.isEmpty()], None
        if self._buffers:
            self._buffers.show_draws([draw for draw in self.drawn if draw.level.lease], QColor(self.theme.canvas))
        self.reannotate()

    def reannotate(self) -> None:
        self._overlay.update()

    def release(self) -> None:
        """Ends the leases of whatever is no longer drawn."""
        if self._buffers:
            self._buffers.release()

    def to_pixels(self, area: QRectF) -> QRect:
        ratio = self.devicePixelRatioF()
        left, top, right, bottom = (round(at * ratio) for at in (area.left(), area.top(), area.right(), area.bottom()))
        return QRect(left, top, right - left, bottom - top)

    def resizeEvent(self, event: QResizeEvent) -> None:
        for layer in self._layers:
            layer.resize(self.size())
        self.redraw()

    def paint(self, painter: QPainter) -> None:
        if self._ratio != self.devicePixelRatioF():  # the window has moved to another screen
            self.redraw()
        if not self._buffers:
            painter.fillRect(self.rect(), self.theme.canvas)
        if self._images is None:
            self._images = [self._image(draw) for draw in self.drawn if not draw.level.lease]
        for corner, image in self._images:
            painter.drawImage(corner, image)
        self.annotate(painter)

    def _image(self, draw: Draw) -> tuple[QPointF, QImage]:
        image = draw.image()
        image.setDevicePixelRatio(self.devicePixelRatioF())
        return QPointF(draw.target.topLeft()) / self.devicePixelRatioF(), image

    @property
    def _layers(self) -> list[QWidget]:
        return [self._buffers, self._overlay] if self._buffers else [self._overlay]


class _Overlay(QWidget):
    def paintEvent(self, event: QPaintEvent) -> None:
        surface = self.parent()
        assert isinstance(surface, Surface)
        with QPainter(self) as painter:
            surface.paint(painter)
