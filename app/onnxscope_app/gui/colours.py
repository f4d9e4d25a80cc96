"""pyqtgraph's colour maps, and pictures made with them."""

import math
from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

import numpy as np
import pyqtgraph as pg
from numpy.lib.stride_tricks import sliding_window_view
from PySide6.QtGui import QImage

from onnxscope.tensors import Array, Statistics, is_numeric
from onnxscope.tensors.colours import SHADES, Colouring, Scale, floored, robust
from onnxscope.tensors.planes import Planes, as_real, block_for, planes_of
from onnxscope.tensors.slicing import Slicing
from onnxscope_resources.theme import Theme

MAPS = {"viridis": ("viridis", 1.0), "inferno": ("inferno", 0.87), "diverging": ("CET-D4", 1.0), "grey": ("", 1.0)}
"""pyqtgraph's name for each, and how much of it is used: none may come near white, the colour of NaN."""


class Paint(Colouring):
    @property
    def palette(self) -> Array:
        return _palette(self.map)


@cache
def _palette(name: str) -> Array:
    source, end = MAPS[name]
    colours = pg.colormap.get(source) if source else pg.ColorMap(None, ["#000000", "#d0d0d0"])
    shades = colours.getLookupTable(0, end, SHADES, alpha=False, mode=pg.ColorMap.FLOAT)
    red, green, blue = np.rint(255 * shades.T).astype(np.uint32)
    return np.asarray(0xFF000000 | red << 16 | green << 8 | blue)


def to_rgb(pixels: Array) -> Array:
    """With a last axis of red, green and blue, as pyqtgraph takes a picture."""
    return np.ascontiguousarray(pixels).view("u1").reshape(*pixels.shape, 4)[..., 2::-1]


def to_image(pixels: Array) -> QImage:
    height, width = pixels.shape
    return QImage(pixels.data, width, height, 4 * width, QImage.Format.Format_RGB32).copy()


class InputPicture(NamedTuple):
    name: str
    slicing: Slicing
    image: QImage


def input_picture(inputs: Mapping[str, Array], sample: int = 0) -> InputPicture | None:
    """The first input that looks like one, with each channel stretched to undo its normalisation."""
    for name, array in inputs.items():
        if is_numeric(array.dtype) and array.size and (slicing := Slicing.default(array.shape)).is_picture:
            slicing = slicing if 0 in slicing.axes else slicing.moved(0, sample)
            planes = np.nan_to_num(as_real(planes_of(array, slicing).numpy()[:3]), posinf=0, neginf=0)
            planes = planes - planes.min((1, 2), keepdims=True)
            shades = (planes / (planes.max((1, 2), keepdims=True) + 1e-30) * 255).astype(np.uint32)
            red, green, blue = np.broadcast_to(shades, (3, *shades.shape[1:]))
            image = to_image(np.ascontiguousarray(0xFF000000 | red << 16 | green << 8 | blue))
            return InputPicture(name, slicing, image)
    return None


def thumbnail(planes: Planes, statistics: Statistics, theme: Theme, side: int) -> QImage:
    """Of one plane, or of three as red, green and blue."""
    rows, columns = (block_for(length, side) for length in planes.shape[1:])
    values = as_real(planes.shrink(rows, columns, 0.0 if math.isnan(statistics.mean) else statistics.mean).numpy())
    finite = values[np.isfinite(values)]
    levels = floored(*robust(finite, float(finite.min(initial=np.inf)), float(finite.max(initial=-np.inf))))
    paint = Paint(Scale.spanning(*levels), "viridis", theme.nan, theme.inf)
    if max(values.shape) > side // 2:  # Each NaN and inf spreads, as smooth scaling would fade a single pixel.
        bad = np.pad(np.where(np.isfinite(values), 0, np.abs(values)), ((0, 0), (1, 1), (1, 1)))
        near = sliding_window_view(bad, (3, 3), (1, 2)).max((-2, -1))
        values = np.where(near == 0, values, near)
    return to_image(paint.pixels(values)).scaled(side, side)
