"""The surface that the graph is drawn on: panning, zooming, and finding what is under the pointer."""

import math

from PySide6.QtCore import QEvent, QPoint, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import (
    QColor,
    QContextMenuEvent,
    QHelpEvent,
    QKeyEvent,
    QMouseEvent,
    QNativeGestureEvent,
    QPainter,
    QPaintEvent,
    QResizeEvent,
    QWheelEvent,
)
from PySide6.QtWidgets import QApplication, QToolTip, QWidget

from onnxscope_app.gui.panels.graph.picture import Picture
from onnxscope_app.gui.panels.graph.render import DETAIL_ZOOM, render
from onnxscope_app.gui.panels.graph.scene import Area
from onnxscope_app.gui.widgets import tooltip
from onnxscope_resources.theme import DARK

MOST_ZOOM = 4.0
MARGIN = 20.0
GUTTER = 11.0
"""A click this near to a card's left edge toggles a breakpoint."""

_ARROWS = {Qt.Key.Key_Left: (-1, 0), Qt.Key.Key_Right: (1, 0), Qt.Key.Key_Up: (0, -1), Qt.Key.Key_Down: (0, 1)}
_PAGES = {Qt.Key.Key_PageUp: -0.9, Qt.Key.Key_PageDown: 0.9}


class Canvas(QWidget):
    """The signals give the index of a box."""

    clicked = Signal(int)
    double_clicked = Signal(int)
    gutter_clicked = Signal(int)
    menu_requested = Signal(int, QPoint)
    moved = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.picture: Picture | None = None
        self.theme = DARK
        self.message = ""
        """Shown in place of a picture."""
        self.zoom = 1.0
        self._x = self._y = 0.0
        """The point of the scene at the middle of the top edge, which stays there when the canvas is resized."""
        self._pressed: QPointF | None = None
        self._dragging = False
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        self.setMinimumSize(160, 120)
        self.setAccessibleName("Graph")

    @property
    def area(self) -> Area:
        half = self.width() / 2 / self.zoom
        return self._x - half, self._y, self._x + half, self._y + self.height() / self.zoom

    def rect_of(self, box: int) -> QRectF:
        """In the canvas's own coordinates."""
        assert self.picture
        left, top, right, bottom = ((self.picture.scene.rects[box] - self.area[:2] * 2) * self.zoom).tolist()
        return QRectF(left, top, right - left, bottom - top)

    def box_at(self, point: QPointF) -> int | None:
        return self.picture.scene.box_at(*self._in_scene(point), slack=6 / self.zoom) if self.picture else None

    def pan(self, by: QPointF) -> None:
        """Moves the picture by that many pixels, but never out of sight."""
        self._x -= by.x() / self.zoom
        self._y -= by.y() / self.zoom
        if self.picture:
            left, top, right, bottom = self.picture.scene.bounds
            across, down = self.width() / self.zoom, self.height() / self.zoom
            self._x = min(max(self._x, left - 0.4 * across), right + 0.4 * across)
            self._y = min(max(self._y, top - 0.8 * down), bottom - 0.2 * down)
        self.update()
        self.moved.emit()

    def zoom_by(self, factor: float, about: QPointF | None = None) -> None:
        about = QRectF(self.rect()).center() if about is None else about
        x, y = self._in_scene(about)
        self.zoom = min(max(self.zoom * factor, min(self._fitting_zoom(), 0.25)), MOST_ZOOM)
        self.put(x, y, about)

    def put(self, x: float, y: float, at: QPointF | None = None) -> None:
        """Brings a point of the scene to one of the canvas, by default its middle."""
        self._x, self._y = x, y
        self.pan(QPointF(0, self.height() / 2) if at is None else at - QPointF(self.width() / 2, 0))

    def fit(self) -> None:
        if self.picture:
            left, top, right, bottom = self.picture.scene.bounds
            self.zoom = min(self._fitting_zoom(), 1.0)
            self.put((left + right) / 2, (top + bottom) / 2)

    def go_to_start(self) -> None:
        if self.picture:
            scene = self.picture.scene
            self.zoom = 1.0
            self.put(scene.centres(scene.start)[0], scene.rects[scene.start, 1], QPointF(self.width() / 2, MARGIN))

    def reveal(self, box: int, *, readable: bool = False) -> None:
        """Scrolls as little as brings a nearby box into view, and centres a distant one."""
        assert self.picture
        view, rect = QRectF(self.rect()), self.rect_of(box)
        if view.contains(rect):
            wanted = rect.adjusted(0, 0, 0, min(rect.height(), view.height() / 4))
        elif view.adjusted(-200, -200, 200, 200).contains(rect):
            wanted = rect.adjusted(-MARGIN, -2 * MARGIN, MARGIN, 2 * MARGIN)
        else:
            self.zoom = 1.0 if readable and self.zoom < DETAIL_ZOOM else self.zoom
            self.put(*self.picture.scene.centres(box))
            return
        dx = max(-wanted.left(), 0) or min(view.right() - wanted.right(), 0)
        dy = max(-wanted.top(), 0) or min(view.bottom() - wanted.bottom(), 0)
        self.pan(QPointF(dx, dy))

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), QColor(self.theme.canvas))
            if self.picture:
                render(painter, self.picture, self.area, self.zoom)
            else:
                painter.setPen(QColor(self.theme.muted))
                painter.drawText(self.rect(), Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap, self.message)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.moved.emit()

    def wheelEvent(self, event: QWheelEvent) -> None:
        if event.modifiers() & Qt.KeyboardModifier.ControlModifier:
            self.zoom_by(1.25 ** (event.angleDelta().y() / 120), event.position())
            return
        by = event.angleDelta() if event.pixelDelta().isNull() else event.pixelDelta()
        sideways = event.modifiers() & Qt.KeyboardModifier.ShiftModifier and not by.x()
        self.pan(QPointF(by.transposed() if sideways else by))

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if event.button() != Qt.MouseButton.RightButton:
            self._pressed, self._dragging = event.position(), False

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._pressed is None:
            return
        by = event.position() - self._pressed
        if self._dragging or by.manhattanLength() >= QApplication.startDragDistance():
            self._pressed, self._dragging = event.position(), True
            self.setCursor(Qt.CursorShape.ClosedHandCursor)
            self.pan(by)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        click = self._pressed is not None and not self._dragging and event.button() == Qt.MouseButton.LeftButton
        self._pressed = None
        self.unsetCursor()
        if click and (box := self.box_at(event.position())) is not None:
            in_gutter = (
                self.zoom >= DETAIL_ZOOM and event.position().x() < self.rect_of(box).left() + GUTTER * self.zoom
            )
            (self.gutter_clicked if in_gutter else self.clicked).emit(box)

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        if (box := self.box_at(event.position())) is None:
            return
        if self.zoom < DETAIL_ZOOM:
            self.zoom_by(1 / self.zoom, event.position())
        else:
            self.double_clicked.emit(box)

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        if (box := self.box_at(QPointF(event.pos()))) is not None:
            self.menu_requested.emit(box, event.globalPos())

    def keyPressEvent(self, event: QKeyEvent) -> None:
        key, picture = Qt.Key(event.key()), self.picture
        if picture is None:
            event.ignore()
        elif key in _ARROWS:
            here = picture.selected
            there = (
                picture.scene.nearest(self._x, self._y)
                if here is None
                else picture.scene.neighbour(here, *_ARROWS[key])
            )
            if there is not None:
                self.clicked.emit(there)
                self.reveal(there)
        elif key in _PAGES:
            self.pan(QPointF(0, -_PAGES[key] * self.height()))
        elif key == Qt.Key.Key_Home:
            self.go_to_start()
        elif key == Qt.Key.Key_End:
            self.reveal(int(picture.scene.rects[:, 3].argmax()))
        elif key in (Qt.Key.Key_Return, Qt.Key.Key_Enter) and picture.selected is not None:
            self.double_clicked.emit(picture.selected)
        else:
            event.ignore()

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QHelpEvent) and event.type() == QEvent.Type.ToolTip:
            box = self.box_at(QPointF(event.pos()))
            words = self.picture.describe(box) if self.picture and box is not None else ""
            QToolTip.showText(event.globalPos(), tooltip(words), self)
            return True
        if isinstance(event, QNativeGestureEvent) and event.gestureType() == Qt.NativeGestureType.ZoomNativeGesture:
            self.zoom_by(math.exp(event.value()), event.position())
            return True
        return super().event(event)

    def _in_scene(self, point: QPointF) -> tuple[float, float]:
        return self.area[0] + point.x() / self.zoom, self._y + point.y() / self.zoom

    def _fitting_zoom(self) -> float:
        left, top, right, bottom = self.picture.scene.bounds if self.picture else (0, 0, 0, 0)
        across, down = self.width() - 2 * MARGIN, self.height() - 2 * MARGIN
        return min(across / (right - left + 1), down / (bottom - top + 1))
