"""Draws the part of a picture that is in view, in as much detail as can be read and afforded."""

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPainterPath, QPen

from onnxscope_app.gui.arrays import Floats, Ints
from onnxscope_app.gui.panels.graph.cards import MARKER_WIDTH, Cards
from onnxscope_app.gui.panels.graph.drawing import draw_lines, fill_rects
from onnxscope_app.gui.panels.graph.layout.routes import flatten
from onnxscope_app.gui.panels.graph.picture import Picture
from onnxscope_app.gui.panels.graph.scene import Area
from onnxscope_app.gui.widgets import blend

DETAIL_ZOOM, MOST_DETAILED = 0.6, 90
TITLE_ZOOM, MOST_TITLED = 0.28, 180
MOST_SMOOTH = 150
"""Links that are drawn as true curves."""
MOST_CURVED = 1500
"""Links whose bends are drawn at all."""
MOST_LINKS = 6000
"""Past this many, links are a haze, and an even sample of them looks the same."""


def is_detailed(zoom: float, boxes: Ints) -> bool:
    return zoom >= DETAIL_ZOOM and len(boxes) <= MOST_DETAILED


def render(painter: QPainter, picture: Picture, area: Area, zoom: float, *, in_full: bool = False) -> None:
    """The top left corner of `area` goes to the painter's origin."""
    scene = picture.scene
    left, top, right, bottom = area
    boxes = scene.boxes_in((left - MARKER_WIDTH, top - 32, right + MARKER_WIDTH, bottom + 16))
    links = scene.links_in(area)
    close = in_full or (zoom >= TITLE_ZOOM and len(boxes) <= MOST_TITLED)
    details = in_full or is_detailed(zoom, boxes)
    smooth = in_full or (details and len(links) <= MOST_SMOOTH)
    painter.save()
    painter.setRenderHint(QPainter.RenderHint.Antialiasing, in_full or len(links) <= MOST_CURVED)
    if not smooth:
        for some, colour, _ in _by_colour(picture, links):
            _polylines(painter, scene.routes, some, area, zoom, colour)
    if close:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.scale(zoom, zoom)
        painter.translate(-left, -top)
        for some, colour, width in _by_colour(picture, links) if smooth else ():
            _curves(painter, scene.routes[some], colour, width)
        cards = Cards(painter, picture, details)
        cards.draw(boxes, links)
        if picture.cursor is not None and picture.cursor in boxes:
            cards.marker(picture.cursor)
    else:
        _blocks(painter, picture, boxes, area, zoom)
    painter.restore()


def _by_colour(picture: Picture, links: Ints) -> list[tuple[Ints, str, float]]:
    """Those of the selected box, and then those of an error's path, come last, on top."""
    theme, own = picture.theme, picture.attached.take(links)
    groups = [(links[~own], blend(theme.canvas, theme.muted, 0.62), 1.3), (links[own], theme.a, 1.3)]
    return [*groups, (links[picture.trail_links.take(links)], theme.b, 3.0)] if picture.path else groups


def _curves(painter: QPainter, routes: Floats, colour: str, width: float) -> None:
    painter.setPen(QPen(QColor(colour), width))
    painter.setBrush(Qt.BrushStyle.NoBrush)
    for route in routes.reshape(-1, 20).tolist():
        path = QPainterPath(QPointF(*route[:2]))
        path.lineTo(*route[2:4])
        path.cubicTo(*route[4:10])
        path.lineTo(*route[10:12])
        path.cubicTo(*route[12:18])
        path.lineTo(*route[18:])
        painter.drawPath(path)


def _polylines(painter: QPainter, routes: Floats, links: Ints, area: Area, zoom: float, colour: str) -> None:
    if len(links) <= MOST_CURVED:
        points = flatten(routes[links], 1 if len(links) <= MOST_SMOOTH else 2)
    else:
        points = routes.take(links[:: len(links) // MOST_LINKS + 1], 0).take([0, 4, 5, 9], 1)
    points = (points - area[:2]) * zoom
    lines = np.concatenate([points[:, :-1], points[:, 1:]], 2).reshape(-1, 4)
    draw_lines(painter, lines.compress((lines[:, 0] != lines[:, 2]) | (lines[:, 1] != lines[:, 3]), 0), colour)


def _blocks(painter: QPainter, picture: Picture, boxes: Ints, area: Area, zoom: float) -> None:
    """Plain rectangles. Faults come last and never shrink to nothing, so one among thousands still shows."""
    theme, colouring, progress = picture.theme, picture.colouring, picture.progress
    painter.setRenderHint(QPainter.RenderHint.Antialiasing, False)

    def on_screen(some: Ints, least: float) -> Floats:
        rects = picture.scene.rects
        width, height = (np.maximum((rects[some, i + 2] - rects[some, i]) * zoom, least) for i in (0, 1))
        x, y = (((rects[some, i] + rects[some, i + 2]) / 2 - area[i]) * zoom for i in (0, 1))
        left, top = np.round(x - width / 2), np.round(y - height / 2)
        return np.column_stack([left, top, left + np.round(width), top + np.round(height)])

    shades = picture.lit_shades.take(boxes)
    if len(boxes) > MOST_LINKS:
        boxes, shades = _one_a_pixel(picture.scene.rects, boxes, shades, area, zoom)
    for shade, colour in enumerate([theme.border, *(colour for colour, _ in colouring.legend)], -1):
        fill_rects(painter, on_screen(boxes[shades == shade], 2), colour)
    marks = (progress.fell_back, theme.warning, 4), (picture.on_trail | picture.edited, theme.b, 4)
    for flags, colour, least in (*marks, (progress.suspect, theme.bad, 7)):
        if (marked := np.flatnonzero(flags)).size:
            marked = _one_a_pixel(picture.scene.rects, marked, np.zeros_like(marked), area, zoom)[0]
            fill_rects(painter, on_screen(marked, least), colour)
    for left, top, _, bottom in on_screen(np.flatnonzero(picture.stops), 7).tolist():
        painter.setBrush(QColor(theme.bad))
        painter.drawEllipse(QPointF(left - 6, (top + bottom) / 2), 3.5, 3.5)
    painter.setBrush(Qt.BrushStyle.NoBrush)
    painter.setPen(QPen(QColor(theme.text), 2))
    if picture.selected is not None:
        left, top, right, bottom = on_screen(np.array([picture.selected]), 7)[0].tolist()
        painter.drawRect(QRectF(left - 1, top - 1, right - left + 2, bottom - top + 2))
    if picture.cursor is not None:
        _, top, right, bottom = on_screen(np.array([picture.cursor]), 7)[0].tolist()
        painter.drawText(QPointF(right + 4, (top + bottom) / 2 + 4), "◀")


def _one_a_pixel(rects: Floats, boxes: Ints, shades: Ints, area: Area, zoom: float) -> tuple[Ints, Ints]:
    """Of the boxes that begin in the same two pixels square, the one whose shade matters most."""
    columns, rows = (int((area[i + 2] - area[i]) * zoom / 2) + 3 for i in (0, 1))
    x, y = (
        ((rects[:, i].take(boxes) - area[i]) * (zoom / 2) + 1).clip(0, end - 1) for i, end in enumerate((columns, rows))
    )
    best = np.full(columns * rows, -1)
    np.maximum.at(best, y.astype(np.intp) * columns + x.astype(np.intp), (shades + 1) * len(rects) + boxes)
    shades, boxes = np.divmod(best[best >= 0], len(rects))
    return boxes, shades - 1
