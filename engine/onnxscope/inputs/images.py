"""A picture as the tensor that a vision model takes."""

import math
import re
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from onnxscope import text
from onnxscope.errors import InputError
from onnxscope.inputs.shapes import Declared, arrange
from onnxscope.inputs.stored import reading
from onnxscope.model import Signature
from onnxscope.tensors import Array

OPTIONS = ("preset", "size", "fit", "filter", "layout", "order", "scale", "mean", "std", "shape")
SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm", ".pgm")
MAX_PIXELS = 1 << 27

_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
"""Pillow hands some others to outside programs."""
_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
_BORDER = 114
_CLASSIFIER_SIDE = 224


def read_image(path: Path, signature: Signature, settings: Mapping[str, Any], note: Callable[[str], None]) -> Array:
    declared = (None,) * 4 if signature.shape is None else signature.shape
    if len(declared) == 2:  # a grid of grey values, or their list
        grey = _pixels(path, 1, (None, None), signature, settings, note)[..., 0]
        return arrange(grey if declared[1] == grey.shape[1] else grey.ravel(), signature, str(path))
    axes = _axes(declared, signature, settings.get("layout"))
    fixed = {axis: dim for axis, dim in zip(axes, declared, strict=True) if isinstance(dim, int)}
    channels = fixed.get("c", 3 if "c" in axes else 1)
    pixels = _pixels(path, channels, (fixed.get("h"), fixed.get("w")), signature, settings, note)[None]
    array = np.einsum(f"nhwc->{axes}", pixels)
    return np.repeat(array, fixed["n"], 0) if 1 < fixed.get("n", 1) <= MAX_PIXELS // array.size else array


def _axes(declared: Declared, signature: Signature, layout: str | None) -> str:
    """The role of each axis, as in `nchw`."""
    options = {3: ["chw", "hwc", "nhw"], 4: ["nchw", "nhwc"]}.get(len(declared), [])
    dims = {axes: declared[axes.index("c")] for axes in options if "c" in axes and (layout or axes).endswith(axes)}
    certain = [axes for axes, dim in dims.items() if dim in _MODES or re.search("^c$|chan", str(dim), re.IGNORECASE)]
    if len(certain) > 1 and dims[certain[0]] == 1 and len(declared) == 3:
        return certain[1]
    if len(certain) > 1:
        raise InputError(
            f"{signature.name!r} is {signature}, so its channels could come first or last. "
            "After the file's name add ,nchw or ,nhwc."
        )
    possible = certain or [axes for axes, dim in dims.items() if not isinstance(dim, int)]
    if not possible:
        raise InputError(f"{signature.name!r} is {signature}, which is no picture with 1, 3 or 4 channels.")
    return "nhw" if possible[0] == "chw" and not certain and not layout else possible[0]


def _pixels(
    path: Path,
    channels: int,
    fixed: tuple[int | None, int | None],
    signature: Signature,
    settings: Mapping[str, Any],
    note: Callable[[str], None],
) -> Array:
    """Rows, columns and channels."""
    image, white = _open(path, channels)
    free = (_CLASSIFIER_SIDE,) * 2 if settings.get("preset") in ("imagenet", "clip") else image.size[::-1]
    size = settings.get("size") or (fixed[0] or free[0], fixed[1] or free[1])
    if len(size) > 2:
        raise InputError("size is a height and a width, as in size=480x640.")
    height, width = size[0], size[-1]
    resized = _resize(image, width, height, white, settings)
    pixels: Array = np.atleast_3d(np.asarray(resized, np.float64))
    if pixels.shape[2] != channels:
        pixels = np.dstack([pixels] * 3 + [np.full_like(pixels, white or 1)] * (channels - 3))
    whole = signature.dtype is not None and signature.dtype.kind in "iu"
    if white and not (signature.dtype == np.uint16 and white > 255):
        pixels = pixels * 255 / white
    order = settings.get("order", "rgb") if channels > 1 else "grey"
    if order == "bgr":
        pixels = pixels[..., [2, 1, 0, 3][:channels]]
    scale = settings.get("scale", 1 if whole or not white else 1 / 255)
    mean, std = settings.get("mean", (0,)), settings.get("std", (1,))
    if {len(mean), len(std)} - {1, channels} or 0 in std:
        raise InputError(
            f"{signature.name!r} has {text.count(channels, 'channel')}: mean and std need one number, or one for each, "
            "and std cannot be 0."
        )
    pixels = ((np.rint(pixels) if whole else pixels) * scale - mean) / std

    fit = (
        "" if resized.size == image.size else f" from {text.shape(image.size[::-1])} ({settings.get('fit', 'stretch')})"
    )
    advice = "" if settings or whole else " For other values add a preset, as in ,imagenet."
    span = f"{text.number(pixels.min())} to {text.number(pixels.max())}"
    note(f"{path.name}: {height}×{width}{fit}, {order.upper() if channels > 1 else order}, values {span}.{advice}")
    return np.asarray(pixels, np.float32 if signature.dtype is None else np.float64)


def _open(path: Path, channels: int) -> tuple[Image.Image, int]:
    """The upright picture, and its value for white: 0 if it holds measurements, which are not scaled."""
    try:
        with (
            reading(path, "image"),
            warnings.catch_warnings(action="ignore"),
            Image.open(path, formats=_FORMATS) as file,
        ):
            _limit(*file.size, str(path))
            image = ImageOps.exif_transpose(file)
            assert image
            if image.mode.startswith("I;16") or (image.mode == "I" and file.format != "TIFF"):
                return Image.fromarray(np.asarray(image, np.float32)), 65535
            if image.mode in ("I", "F"):
                return image.convert("F"), 0
            return image.convert("RGBA" if image.mode in ("P", "PA") else image.mode).convert(_MODES[channels]), 255
    except Image.DecompressionBombError as error:
        raise InputError(f"{path} is past the limit of {MAX_PIXELS:,} pixels.") from error


def _resize(image: Image.Image, width: int, height: int, white: int, settings: Mapping[str, Any]) -> Image.Image:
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
