"""Which axes of a tensor a view shows, and where it stands on the others."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from onnxscope.tensors.value import Array, Shape

Role = Literal["channels", "rows", "columns"]
ROLES: tuple[Role, ...] = ("channels", "rows", "columns")


@dataclass(frozen=True)
class Slicing:
    """A role that no axis plays has a length of one."""

    shape: Shape
    index: tuple[int, ...]
    """A position on every axis. Those on the rows and columns mean nothing."""
    channels: int | None = None
    rows: int | None = None
    columns: int | None = None

    @staticmethod
    def default(shape: Shape, channels_first: bool = False) -> Slicing:
        """The last axes that are longer than one, which suits NCHW, attention and token-by-feature; or else NHWC."""
        long: list[int | None] = [axis for axis, length in enumerate(shape) if length > 1]
        if len(shape) >= 3 and not channels_first and _channels_last(shape):
            long = [len(shape) - 1, len(shape) - 3, len(shape) - 2]
        return Slicing(shape, (0,) * len(shape), *[None, None, None, *long][-3:])

    @property
    def axes(self) -> tuple[int | None, ...]:
        return self.channels, self.rows, self.columns

    @property
    def lengths(self) -> tuple[int, ...]:
        """Of the channels, rows and columns."""
        return tuple(1 if axis is None else self.shape[axis] for axis in self.axes)

    @property
    def strides(self) -> tuple[int, ...]:
        """Likewise, in elements of a row-major tensor."""
        return tuple(0 if axis is None else self._stride(axis) for axis in self.axes)

    @property
    def offset(self) -> int:
        """The flat index of the first element of the first channel."""
        return sum(at * self._stride(axis) for axis, at in enumerate(self.index) if axis not in self.axes)

    @property
    def channel(self) -> int:
        return 0 if self.channels is None else self.index[self.channels]

    @property
    def is_picture(self) -> bool:
        return self.lengths[0] in (1, 3, 4) and min(self.lengths[1:]) >= 16 and len(self.shape) > 2

    def moved(self, axis: int | None, position: int) -> Slicing:
        return replace(self, index=tuple(position if each == axis else at for each, at in enumerate(self.index)))

    def at(self, flat: int) -> Slicing:
        """On the plane that holds this element."""
        return replace(self, index=tuple(map(int, np.unravel_index(flat, self.shape))))

    def assigned(self, role: Role, axis: int | None) -> Slicing:
        """If the axis had another role, the two are exchanged."""
        axes = [getattr(self, role) if axis is not None and each == axis else each for each in self.axes]
        axes[ROLES.index(role)] = axis
        return Slicing(self.shape, self.index, *axes)

    def fitted(self, shape: Shape) -> Slicing:
        """As near to this one as a tensor of another shape allows."""
        if len(shape) != len(self.shape):
            return Slicing.default(shape)
        index = tuple(max(min(at, length - 1), 0) for at, length in zip(self.index, shape, strict=True))
        return replace(self, shape=shape, index=index)

    def element(self, row: int, column: int) -> tuple[int, ...]:
        """The full index of a cell of the plane."""
        return self.moved(self.rows, row).moved(self.columns, column).index

    def cell(self, index: tuple[int, ...]) -> tuple[int, int] | None:
        """The row and column of an element, if it is on the plane."""
        row, column = (0 if axis is None else index[axis] for axis in (self.rows, self.columns))
        return (row, column) if self.element(row, column) == index else None

    def cells(self, flat: Array, *, any_channel: bool = False) -> tuple[Array, Array]:
        """The rows and the columns of those of many elements that are on the plane."""
        axes = np.unravel_index(flat, self.shape) if self.shape else ()
        on = np.ones(flat.size, bool)
        for axis, at in enumerate(axes):
            if axis not in (self.rows, self.columns) and not (any_channel and axis == self.channels):
                on &= at == self.index[axis]
        rows, columns = (np.zeros(on.sum(), int) if axis is None else axes[axis][on] for axis in self.axes[1:])
        return rows, columns

    def _stride(self, axis: int) -> int:
        return math.prod(self.shape[axis + 1 :])


def _channels_last(shape: Shape) -> bool:
    height, width, last = shape[-3:]
    colours = last in (3, 4) and min(height, width) > 4
    return colours or (len(shape) == 4 and height == width != last and min(height, last) > 1)
