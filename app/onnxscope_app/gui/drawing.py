"""Paints thousands of lines or rectangles straight from an array, and the fonts of hand-drawn views."""

import threading
from functools import cache

import numpy as np
from PySide6.QtCore import QLineF, QRectF, Qt
from PySide6.QtGui import QColor, QFont, QFontMetricsF, QPainter, QPen
from shiboken6 import Shiboken

from onnxscope_app.gui.arrays import Floats


def draw_lines(painter: QPainter, lines: Floats, colour: str, width: float = 1.0) -> None:
    """Rows of x1, y1, x2, y2, which is how Qt keeps a QLineF in memory."""
    if len(lines):
        packed = np.ascontiguousarray(lines, np.float64)
        painter.setPen(QPen(QColor(colour), width))
        painter.drawLines(Shiboken.wrapInstance(packed.ctypes.data, QLineF), len(packed))  # type: ignore[call-overload]


def fill_rects(painter: QPainter, rects: Floats, colour: str) -> None:
    """Rows of left, top, right, bottom."""
    if len(rects):
        packed = np.array(rects, np.float64, order="C")
        packed[:, 2:] -= packed[:, :2]
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(QColor(colour))
        painter.drawRects(Shiboken.wrapInstance(packed.ctypes.data, QRectF), len(packed))  # type: ignore[call-overload]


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
