"""Axes and strides, shared by the kernels."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import TypeVar

import numpy as np

from onnxscope import text
from onnxscope.backends.gpu.errors import Invalid
from onnxscope.backends.gpu.tensor import GpuTensor
from onnxscope.tensors import Array, Shape

T = TypeVar("T")


def axis_of(axis: int, rank: int) -> int:
    """A possibly negative axis, counted from the front."""
    if not -rank <= axis < rank:
        raise Invalid(f"axis {axis} is out of range for rank {rank}")
    return int(axis) % rank


def axes_of(axes: Iterable[int], rank: int) -> tuple[int, ...]:
    found = tuple(axis_of(axis, rank) for axis in axes)
    if len(set(found)) < len(found):
        raise Invalid(f"the axes {list(found)} name one axis twice")
    return found


def check_shapes(**expected: tuple[GpuTensor | None, Shape]) -> None:
    """Each input that is given, under its name in the specification, must have the shape beside it."""
    for name, (tensor, shape) in expected.items():
        if tensor and tensor.shape != shape:
            raise Invalid(f"{name} must have the shape {text.shape(shape)}, not {text.shape(tensor.shape)}")


def strides_of(shape: Sequence[int]) -> list[int]:
    """Row-major, in elements."""
    strides = [1] * len(shape)
    for axis in range(len(shape) - 1, 0, -1):
        strides[axis - 1] = strides[axis] * shape[axis]
    return strides


def broadcast(*shapes: Shape) -> Shape:
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        raise Invalid(f"the shapes {' and '.join(map(text.shape, shapes))} do not broadcast") from None


def broadcast_strides(shape: Shape, rank: int) -> list[int]:
    """The strides that read a tensor of `shape` as if it were broadcast to `rank` axes."""
    own = [0 if dim == 1 else stride for dim, stride in zip(shape, strides_of(shape), strict=True)]
    return [0] * (rank - len(shape)) + own


def coalesce(shape: Sequence[int], strides: Sequence[Sequence[int]]) -> tuple[list[int], list[list[int]]]:
    """The same walk over several operands in the fewest axes, at least one: fewer divisions, and fewer programs."""
    dims: list[int] = []
    merged: list[list[int]] = [[] for _ in strides]
    for axis, dim in enumerate(shape):
        if dim == 1:
            continue
        if dims and all(done[-1] == own[axis] * dim for done, own in zip(merged, strides, strict=True)):
            dims[-1] *= dim
            for done, own in zip(merged, strides, strict=True):
                done[-1] = own[axis]
        else:
            dims.append(dim)
            for done, own in zip(merged, strides, strict=True):
                done.append(own[axis])
    return (dims, merged) if dims else ([1], [[0] for _ in strides])


def integers(values: Array | Sequence[int]) -> list[int]:
    """An attribute or a host input as Python's integers, which cannot overflow."""
    return [int(value) for value in np.ravel(values)]


def scalar(value: Array, name: str) -> Array:
    if value.size != 1:
        raise Invalid(f"`{name}` must be one value, not {text.shape(value.shape)}")
    return value.reshape(())


def choice(options: Mapping[str, T], name: str, value: str) -> T:
    """What a string attribute stands for."""
    if value not in options:
        raise Invalid(f"`{name}` is {value!r}, not one of {', '.join(options)}")
    return options[value]


def around(shape: Sequence[int], axis: int) -> tuple[int, int, int]:
    """The shape as three axes: all before `axis`, itself, and all after."""
    return math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])


def with_dim(shape: Sequence[int], axis: int, *dims: int) -> Shape:
    """The shape with `dims` in place of one axis."""
    return (*shape[:axis], *dims, *shape[axis + 1 :])


def runs(touched: Sequence[bool]) -> list[slice]:
    """Groups the axes so that each touched one stands alone, and neighbours that are not can be walked as one."""
    starts = [axis for axis in range(len(touched)) if axis == 0 or touched[axis] or touched[axis - 1]]
    return [slice(*pair) for pair in pairwise([*starts, len(touched)])]
