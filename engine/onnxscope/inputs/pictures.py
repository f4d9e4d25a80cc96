"""Opens and resizes pictures. It is imported late, as Pillow is slow to import."""

import math
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from onnxscope.errors import InputError
from onnxscope.inputs.stored import reading
from onnxscope.model.limits import MAX_PIXELS

_REFUSED = ("EPS", "IPTC", "WMF", "BUFR", "GRIB", "HDF5", "MPEG")
"""Pillow knows these, but hands them to outside programs or cannot decode them."""
_BORDER = 114


def is_picture(path: Path) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path) as file:
            return file.format not in _REFUSED
    except Exception as error:  # Each of its readers has a look at the file, and fails in its own way.
        return isinstance(error, Image.DecompressionBombError)


def open_picture(path: Path, mode: str) -> tuple[Image.Image, int]:
    """The upright picture, and its value for white: 0 if it holds measurements, which are not scaled."""
    try:
        with reading(path, "image"), warnings.catch_warnings(action="ignore"), Image.open(path) as file:
            if file.format in _REFUSED:
                raise InputError(f"{path} is in the {file.format} format, which is not read. Save it as PNG.")
            _limit(*file.size, str(path))
            image = ImageOps.exif_transpose(file)
            assert image
            if image.mode.startswith("I;16") or (image.mode == "I" and file.format != "TIFF"):
                return Image.fromarray(np.asarray(image, np.float32)), 65535
            if image.mode in ("I", "F"):
                return image.convert("F"), 0
            return image.convert("RGBA" if image.mode in ("P", "PA") else image.mode).convert(mode), 255
    except Image.DecompressionBombError as error:
        raise InputError(f"{path} is past the limit of {MAX_PIXELS:,} pixels.") from error


def resize(image: Image.Image, width: int, height: int, white: int, settings: Mapping[str, Any]) -> Image.Image:
    """Cropping rounds as torchvision does: the short side is resized, and then the centre is cut out."""
    fit, method = settings.get("fit", "stretch"), Image.Resampling[settings.get("filter", "bilinear").upper()]
    _limit(width, height, "The resized picture")
    if fit == "stretch" or image.size == (width, height):
        return image.resize((width, height), method)
    ratios = width / image.width, height / image.height
    ratio = max(ratios) * settings.get("zoom", 1) if fit == "crop" else min(ratios)
    across, down = (max(math.floor(side * ratio + (1e-6 if fit == "crop" else 0.5)), 1) for side in image.size)
    _limit(across, down, "The resized picture")
    canvas = Image.new(image.mode, (width, height), (_BORDER,) * len(image.getbands()) if white == 255 else 0)
    canvas.paste(image.resize((across, down), method), (round((width - across) / 2), round((height - down) / 2)))
    return canvas


def _limit(width: int, height: int, what: str) -> None:
    if width * height > MAX_PIXELS:
        raise InputError(f"{what} is {height:,}×{width:,}, past the limit of {MAX_PIXELS:,} pixels.")
