"""Saves the whole graph as a picture."""

import math
from pathlib import Path

from PySide6.QtCore import QSize
from PySide6.QtGui import QColor, QPainter

from onnxscope.errors import InputError
from onnxscope_app.gui.panels.graph.picture import Picture
from onnxscope_app.gui.panels.graph.render import DETAIL_ZOOM, render
from onnxscope_app.gui.pictures import save_drawing

MARGIN = 60
LONGEST_SIDE = 32_000
"""Qt paints no further, and few viewers open more."""
MOST_PIXELS = 50e6


def export(picture: Picture, path: Path) -> None:
    """An SVG has every detail. A PNG of a long graph is as large as a picture can be, with the detail that fits."""
    left, top, right, bottom = picture.scene.bounds
    area = left - MARGIN, top - MARGIN / 2, right + 2 * MARGIN, bottom + MARGIN / 2
    width, height = area[2] - area[0], area[3] - area[1]
    kind = path.suffix.lower()
    if kind not in (".png", ".svg"):
        raise InputError(f"The graph is saved as .png or .svg, and {path.name} is neither.")
    zoom = 1.0 if kind == ".svg" else min(2, LONGEST_SIDE / max(width, height), math.sqrt(MOST_PIXELS / width / height))
    size = QSize(math.ceil(width * zoom), math.ceil(height * zoom))

    def draw(painter: QPainter) -> None:
        painter.fillRect(0, 0, size.width(), size.height(), QColor(picture.theme.canvas))
        render(painter, picture, area, zoom, in_full=zoom >= DETAIL_ZOOM)

    save_drawing(size, draw, path)
