"""Draws the graph from close up: cards with their words, and curved edges with their shapes."""

from functools import lru_cache

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPen

from onnxscope import text
from onnxscope_app.gui.arrays import Ints
from onnxscope_app.gui.panels.graph import captions
from onnxscope_app.gui.panels.graph.colouring import MARKS
from onnxscope_app.gui.panels.graph.diagram import Role
from onnxscope_app.gui.panels.graph.drawing import font, metrics
from onnxscope_app.gui.panels.graph.picture import Picture
from onnxscope_app.gui.widgets import blend

RADIUS = 7.0
INDENT = 16.0
SMALL_TEXT = 11
THUMBNAIL = 40.0
MARKER_WIDTH = 150.0
"""The room that the cursor's marker may take beside a box."""

_blend = lru_cache(256)(blend)


class Cards:
    """The painter is in the scene's coordinates. Without `details`, a card has only its title, written large."""

    def __init__(self, painter: QPainter, picture: Picture, details: bool) -> None:
        self._painter = painter
        self._picture = picture
        self._theme = picture.theme
        self._details = details

    def draw(self, boxes: Ints, links: Ints) -> None:
        scene = self._picture.scene
        if self._details:
            self._shapes(boxes, links)
        for index, (left, top, right, bottom) in zip(boxes.tolist(), scene.rects[boxes].tolist(), strict=True):
            draw = self._card if scene.boxes[index].nodes else self._pill
            draw(index, QRectF(left, top, right - left, bottom - top))

    def marker(self, index: int) -> None:
        """Beside the box at the cursor, on a side that is free."""
        scene, theme, current = self._picture.scene, self._theme, self._picture.progress.current
        assert current
        left, top, right, bottom = scene.rects[index].tolist()
        words = "paused here" if scene.drawn[current.node.id] else f"paused at its {current.node.op}"
        words = "ended here" if current.node is scene.final else "running" if self._picture.running else words
        width = min(metrics(SMALL_TEXT).horizontalAdvance(words) + 26, MARKER_WIDTH)
        view = self._painter.transform().inverted()[0].mapRect(QRectF(self._painter.window()))
        for start, label in ((right + 5, f"◀ {words}"), (left - 12 - width, f"{words} ▶")):
            seen = view.left() <= start and start + width <= view.right()
            if seen and not scene.boxes_in((start, top, start + width, bottom)).size:
                self._round(QRectF(start, (top + bottom) / 2 - 9, width, 18), 4, theme.canvas)
                self._text(label, start + 4, (top + bottom) / 2 + 4, width - 4, theme.text)
                return
        self._tag(words, QPointF(left + 8, bottom), theme.text, leftwards=False)

    def _card(self, index: int, rect: QRectF) -> None:
        picture, theme = self._picture, self._theme
        box, lit, suspect = picture.scene.boxes[index], picture.lit[index], picture.progress.suspect[index]
        shade = picture.colouring.shades[index]
        colour = picture.colouring.legend[shade][0] if shade >= 0 else ""
        fill = theme.raised if lit else _blend(theme.canvas, theme.panel, 0.7)
        if suspect:
            fill = _blend(fill, theme.bad, 0.14)
        elif colour and lit and not self._details:
            fill = _blend(fill, colour, 0.25)
        if self._details and (box.role is Role.SCOPE or box.nodes[0].bodies):
            self._round(rect.translated(4, 4), RADIUS, theme.panel, QPen(QColor(theme.border)))
        self._round(rect, RADIUS, fill, self._outline(index))
        if colour:
            stripe = QRectF(rect.left() + 6, rect.top() + 8, 4, rect.height() - 16)
            self._round(stripe, 2, colour if lit else _blend(fill, colour, 0.45))
        if picture.stops[index]:
            self._round(QRectF(rect.left() - 8, rect.center().y() - 7, 14, 14), 7, theme.bad)

        x, room, ink = rect.left() + INDENT, rect.width() - INDENT - 6, theme.text if lit else theme.muted
        if not self._details:
            self._text(captions.title(box), x, rect.center().y() + 8, room, ink, round(rect.height() * 0.43))
            return
        if picture.progress.executed[index]:
            room -= self._thumbnail(picture.scene.boxes[index].nodes[-1].id, rect)
        self._second_line(index, x, rect.center().y() + 14, room)
        self._text(captions.title(box), x, rect.center().y() - 3, room, ink, 13, bold=True)
        corner = QPointF(rect.right() - 8, rect.top() - 2)
        if suspect:
            errors = [step.local for step in picture.progress.suspects(index) if step.local]
            word = "suspect" if picture.progress.blamed.isdisjoint(box.nodes) else "blamed"
            past = any(step.suspect for step in picture.progress.suspects(index))
            corner = self._tag(
                f"{word}: {max(errors, key=lambda error: error.severity)}" if past else "blamed", corner, theme.bad
            )
        if picture.progress.fell_back[index]:
            corner = self._tag("fallback", corner, theme.warning)
        if picture.edited[index]:
            corner = self._tag("edited", corner, theme.b)
        if (mark := picture.progress.mark(index)) and mark != "same":
            corner = self._tag("B adds" if mark == "added" else mark, corner, getattr(theme, MARKS[mark]))
        if picture.path and index == picture.trail[-1]:
            words = "born here" if picture.path.born else "followed to here"
            self._tag(words, QPointF(rect.right() - 8, rect.bottom() + 1), theme.b)
        if box.body:
            self._tag(box.body, corner, theme.muted)

    def _second_line(self, index: int, x: float, y: float, room: float) -> None:
        """The time is never the part that is cut short."""
        progress, detail = self._picture.progress, self._picture.words(index)[0]
        if progress.executed[index]:
            time = text.duration(progress.times[index])
            spare = room - metrics(SMALL_TEXT).horizontalAdvance(f" · {time}") - 1
            detail = " · ".join(filter(None, (_fitted(detail, spare, SMALL_TEXT, False), time)))
        self._text(detail, x, y, room, self._theme.muted)

    def _thumbnail(self, node: int, rect: QRectF) -> float:
        """Returns the width that it takes."""
        image = self._picture.thumbnails.get(node)
        if image is None:
            return 0
        side = min(THUMBNAIL, rect.height() - 10)
        self._painter.drawImage(QRectF(rect.right() - side - 5, rect.center().y() - side / 2, side, side), image)
        return side + 2

    def _pill(self, index: int, rect: QRectF) -> None:
        box, theme = self._picture.scene.boxes[index], self._theme
        pen = self._outline(index)
        if box.role is Role.STUB:
            pen = QPen(QColor(_blend(theme.canvas, theme.muted, 0.7)), 1.2, Qt.PenStyle.DashLine)
            fill, ink, size, title = theme.canvas, theme.muted, SMALL_TEXT, box.title
        else:
            fill, ink, size, title = theme.panel if box.body else theme.selected, theme.text, 12, box.title
        self._round(rect, rect.height() / 2, fill, pen)
        title = metrics(size).elidedText(title.removesuffix("_output_0"), Qt.TextElideMode.ElideLeft, rect.width() - 16)
        self._painter.setFont(font(size))
        self._painter.setPen(QColor(ink))
        self._painter.drawText(rect, Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextSingleLine, title)

    def _outline(self, index: int) -> QPen:
        picture, theme = self._picture, self._theme
        if index == picture.selected and picture.selection:
            style = Qt.PenStyle.SolidLine if picture.scene.drawn[picture.selection.id] else Qt.PenStyle.DashLine
            return QPen(QColor(theme.text), 2, style)
        if picture.progress.suspect[index]:
            return QPen(QColor(theme.bad), 1.5)
        if picture.on_trail[index]:
            return QPen(QColor(theme.b), 1.5)
        if picture.progress.fell_back[index]:
            return QPen(QColor(_blend(theme.border, theme.warning, 0.6)))
        related = picture.producers[index] or picture.consumers[index]
        return QPen(QColor(_blend(theme.border, theme.a, 0.75) if related else theme.border))

    def _shapes(self, boxes: Ints, links: Ints) -> None:
        """Under each box, on the side where no edge leaves it."""
        scene = self._picture.scene
        far = np.bincount(scene.links[scene.stubs, 0], minlength=len(scene.boxes))
        sources, routes = scene.links[links, 0], scene.routes[links]
        downwards = routes[:, 0, 1] >= scene.rects[sources, 3]
        drift = (routes[:, 4, 0] - routes[:, 0, 0]) * downwards
        leftwards = set(sources[drift > 1].tolist()) - set(sources[drift < -1].tolist())
        for index, (left, _, right, bottom) in zip(boxes.tolist(), scene.rects[boxes].tolist(), strict=True):
            label = self._picture.words(index)[1]
            if far[index]:
                label = f"{label}  (+{far[index]} distant)".lstrip()
            if label:
                room = max((right - left) / 2 + 24, 160 if far[index] or not scene.boxes[index].nodes else 0)
                label = _fitted(label, room, SMALL_TEXT, False)
                width = metrics(SMALL_TEXT).horizontalAdvance(label)
                x = (left + right) / 2 + (-8 - width if index in leftwards else 8)
                self._painter.fillRect(QRectF(x - 2, bottom + 7, width + 4, 13), QColor(self._theme.canvas))
                self._text(label, x, bottom + 18, width + 1, self._theme.muted)

    def _tag(self, words: str, anchor: QPointF, colour: str, leftwards: bool = True) -> QPointF:
        """Returns where the next one goes."""
        width = min(metrics(10).horizontalAdvance(words), 150) + 11
        rect = QRectF(anchor.x() - width * leftwards, anchor.y() - 7, width, 14)
        self._round(rect, 7, colour)
        self._text(words, rect.left() + 5, rect.bottom() - 3.5, width - 10, self._theme.canvas, 10)
        return QPointF(rect.left() - 4, anchor.y())

    def _round(self, rect: QRectF, radius: float, fill: str, pen: QPen | None = None) -> None:
        self._painter.setPen(pen or Qt.PenStyle.NoPen)
        self._painter.setBrush(QColor(fill))
        self._painter.drawRoundedRect(rect, radius, radius)

    def _text(
        self, words: str, x: float, y: float, room: float, colour: str, size: int = SMALL_TEXT, bold: bool = False
    ) -> None:
        self._painter.setFont(font(size, bold))
        self._painter.setPen(QColor(colour))
        self._painter.drawText(QPointF(x, y), _fitted(words, room, size, bold))


@lru_cache(4096)
def _fitted(words: str, room: float, size: int, bold: bool) -> str:
    return metrics(size, bold).elidedText(words, Qt.TextElideMode.ElideRight, room)
