"""A picture as the tensor that a vision model takes."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from onnxscope import text
from onnxscope.errors import InputError
from onnxscope.inputs.shapes import Declared, arrange
from onnxscope.model import Signature
from onnxscope.model.limits import MAX_PIXELS
from onnxscope.tensors import Array

OPTIONS = ("preset", "size", "fit", "filter", "layout", "order", "scale", "mean", "std", "shape")
SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm", ".pgm", ".jfif", ".avif")
"""The usual ones. A file with another is a picture if Pillow opens it."""

_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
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
    from onnxscope.inputs import pictures

    image, white = pictures.open_picture(path, _MODES[channels])
    free = (_CLASSIFIER_SIDE,) * 2 if settings.get("preset") in ("imagenet", "clip") else image.size[::-1]
    size = settings.get("size") or (fixed[0] or free[0], fixed[1] or free[1])
    if len(size) > 2:
        raise InputError("size is a height and a width, as in size=480x640.")
    height, width = size[0], size[-1]
    resized = pictures.resize(image, width, height, white, settings)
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
