"""Saves what Qt has drawn."""

from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import QBuffer, QPoint, QRect, QSize
from PySide6.QtGui import QImage, QImageWriter, QPainter
from PySide6.QtSvg import QSvgGenerator

from onnxscope.errors import InputError
from onnxscope.formats.files import writing


def save_picture(image: QImage, path: Path) -> None:
    """In the format that the suffix names."""
    encoded = QBuffer()
    if not QImageWriter(encoded, path.suffix[1:].lower().encode()).write(image):
        raise InputError(f"Cannot write {path} as a picture. Name a .png or .jpg file.")
    with writing(path) as file:
        file.write(encoded.data().data())


def save_drawing(size: QSize, draw: Callable[[QPainter], object], path: Path) -> None:
    """As SVG, or else as a picture."""
    written, vector = QBuffer(), path.suffix.lower() == ".svg"
    device = QSvgGenerator() if vector else QImage(size, QImage.Format.Format_RGB32)
    if isinstance(device, QSvgGenerator):
        device.setOutputDevice(written)
        device.setSize(size)
        device.setViewBox(QRect(QPoint(), size))
    with QPainter(device) as painter:
        draw(painter)
    if isinstance(device, QImage):
        save_picture(device, path)
    else:
        with writing(path) as file:
            file.write(written.data().data())
