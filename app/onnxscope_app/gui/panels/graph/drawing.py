"""Paints thousands of lines or rectangles straight from an array, and the graph's fonts."""

import threading
from functools import cache
from typing import Any

from pyqtgraph.Qt.internals import PrimitiveArray
from PySide6.QtCore import QLineF, QRectF, Qt
from PySide6.QtGui import QColor, QFont, QFontMetricsF, QPainter, QPen

from onnxscope_app.gui.arrays import Floats


def draw_lines(painter: QPainter, lines: Floats, colour: str, width: float = 1.0) -> None:
    """Rows of x1, y1, x2, y2."""
    if len(lines):
        packed = _packed(QLineF, lines)
        painter.setPen(QPen(QColor(colour), width))
        painter.drawLines(*packed.drawargs())


def fill_rects(painter: QPainter, rects: Floats, colour: str) -> None:
    """Rows of left, top, right, bottom."""
    if len(rects):
        packed = _packed(QRectF, rects)
        packed.ndarray()[:, 2:] -= rects[:, :2]
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(QColor(colour))
        painter.drawRects(*packed.drawargs())


def _packed(kind: type, rows: Floats) -> Any:
    packed = PrimitiveArray(kind, 4)
    packed.resize(len(rows))
    packed.ndarray()[:] = rows
    return packed


def font(pixels: int, bold: bool = False) -> QFont:
    """Unhinted, so that text keeps its proportions at any zoom."""
    return _FONTS.of(pixels, bold)[0]


def metrics(pixels: int, bold: bool = False) -> QFontMetricsF:
    return _FONTS.of(pixels, bold)[1]


def _make_font(pixels: int, bold: bool) -> tuple[QFont, QFontMetricsF]:
    made = QFont()
    made.setPixelSize(pixels)
    made.setBold(bold)
    made.setHintingPreference(QFont.HintingPreference.PreferVerticalHinting)
    return made, QFontMetricsF(made)


class _Fonts(threading.local):
    """A font keeps the glyphs of the thread that uses it, so an export must not share the window's."""

    def __init__(self) -> None:
        self.of = cache(_make_font)


_FONTS = _Fonts()
