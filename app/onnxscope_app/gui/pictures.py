"""Saves what Qt has drawn."""

from pathlib import Path

from PySide6.QtCore import QBuffer
from PySide6.QtGui import QImage, QImageWriter

from onnxscope.errors import InputError
from onnxscope.formats.files import writing


def save_picture(image: QImage, path: Path) -> None:
    """In the format that the suffix names."""
    encoded = QBuffer()
    if not QImageWriter(encoded, path.suffix[1:].lower().encode()).write(image):
        raise InputError(f"Cannot write {path} as a picture. Name a .png or .jpg file.")
    with writing(path) as file:
        file.write(encoded.data().data())
