"""Saves the whole graph as a picture."""

import math
from pathlib import Path

from PySide6.QtCore import QBuffer, QRect, QSize
from PySide6.QtGui import QColor, QImage, QPainter
from PySide6.QtSvg import QSvgGenerator

from onnxscope.errors import InputError
from onnxscope.formats.files import writing
from onnxscope_app.gui.graph.picture import Picture
from onnxscope_app.gui.graph.render import DETAIL_ZOOM, render
from onnxscope_app.gui.pictures import save_picture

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
    written = QBuffer()
    device: QSvgGenerator | QImage
    if kind == ".svg":
        device = QSvgGenerator()
        device.setOutputDevice(written)
        device.setSize(size)
        device.setViewBox(QRect(0, 0, size.width(), size.height()))
        device.setTitle("Graph")
    else:
        device = QImage(size, QImage.Format.Format_RGB32)
    with QPainter(device) as painter:
        painter.fillRect(0, 0, size.width(), size.height(), QColor(picture.theme.canvas))
        render(painter, picture, area, zoom, in_full=zoom >= DETAIL_ZOOM)
    if isinstance(device, QImage):
        save_picture(device, path)
    else:
        with writing(path) as file:
            file.write(written.data().data())
