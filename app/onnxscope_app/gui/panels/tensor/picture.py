"""What a heatmap draws from: a GL buffer or a numpy array, each with coarser copies for when it is zoomed out."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from PySide6.QtCore import QRect
from PySide6.QtGui import QImage

from onnxscope.backends.gpu.views.lease import Lease
from onnxscope.backends.gpu.views.planes import GpuPlanes
from onnxscope.tensors.planes import Planes, as_real
from onnxscope_app.gui.colours import Paint, to_image

SQUARE_UP_TO = 4
"""Cells are square until one side of a plane is this many times the other. Past that, the plane is stretched."""

_COARSEST = 32


@dataclass(frozen=True)
class Level:
    planes: Planes
    lease: Lease | None
    """For planes in a GL buffer."""


@dataclass(frozen=True)
class Picture:
    levels: tuple[Level, ...]
    """Finest first."""

    @staticmethod
    def of(planes: Planes, centre: float) -> Picture:
        """On the worker. The first level is the tensor's own memory."""
        return Picture(tuple(map(_lend, _pyramid(planes, centre))))

    @property
    def planes(self) -> Planes:
        return self.levels[0].planes

    def level_for(self, width: int, height: int) -> Level:
        """The finest in which every cell gets a pixel, when the whole plane is drawn at this size."""
        fitting = (each for each in self.levels if each.planes.shape[1] <= height and each.planes.shape[2] <= width)
        return next(fitting, self.levels[-1])


@dataclass(frozen=True)
class Draw:
    """Rectangles are in device pixels."""

    picture: Picture
    colouring: Paint
    whole: QRect
    """Where all of the plane would lie."""
    clip: QRect
    plane: int = 0
    count: int = 1
    """Three planes are drawn as red, green and blue."""

    @cached_property
    def level(self) -> Level:
        return self.picture.level_for(self.whole.width(), self.whole.height())

    @cached_property
    def target(self) -> QRect:
        return self.whole & self.clip

    def sampling(self) -> tuple[tuple[float, float], tuple[float, float]]:
        """For the level's rows and columns: where the first pixel's centre is, and each pixel's step."""
        _, rows, columns = self.level.planes.shape
        down, across = rows / self.whole.height(), columns / self.whole.width()
        corner = self.target.topLeft() - self.whole.topLeft()
        return ((corner.y() + 0.5) * down, down), ((corner.x() + 0.5) * across, across)

    def image(self) -> QImage:
        """For a level on the host. It touches no more elements than there are pixels."""
        sizes = self.target.height(), self.target.width()
        rows, columns = (
            (first + step * np.arange(size)).astype(np.intp)
            for (first, step), size in zip(self.sampling(), sizes, strict=True)
        )
        part = self.level.planes.cut(
            slice(self.plane, self.plane + self.count), slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)
        )
        pixels = self.colouring.pixels(as_real(part.numpy()))
        return to_image(pixels.take(columns - columns[0], 1).take(rows - rows[0], 0))


def _lend(planes: Planes) -> Level:
    return Level(planes, Lease(planes.tensor) if isinstance(planes, GpuPlanes) else None)


def _pyramid(planes: Planes, centre: float) -> Iterator[Planes]:
    """A plane that is drawn stretched is halved along its long side only, which is the side that lacks pixels."""
    yield planes
    while max(planes.shape[1:]) > _COARSEST:
        _, rows, columns = planes.shape
        planes = planes.shrink(1 + (SQUARE_UP_TO * rows >= columns), 1 + (2 * columns >= rows), centre)
        yield planes
