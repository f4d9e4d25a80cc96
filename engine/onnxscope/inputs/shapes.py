"""Gives values the shape that the model declares, where only one way to do so is natural."""

import math
from collections.abc import Sequence

from onnxscope import text
from onnxscope.errors import InputError
from onnxscope.model import Signature
from onnxscope.tensors import Array, Shape

Declared = Sequence[int | str | None]


def fits(shape: Shape, declared: Declared) -> bool:
    return len(shape) == len(declared) and all(
        dim == size for dim, size in zip(declared, shape, strict=True) if isinstance(dim, int)
    )


def with_unit_axes(shape: Shape, declared: Declared) -> Shape | None:
    """`shape` with a batch axis, or with other axes of length 1 added or taken away at its ends, so that it fits."""
    missing = len(declared) - len(shape)
    if missing <= 0:
        return shape[-missing:] if math.prod(shape[:-missing]) == 1 and fits(shape[-missing:], declared) else None
    for before in range(missing, -1, -1):
        added = (*declared[1:before], *declared[before + len(shape) :])
        padded = (1,) * before + shape + (1,) * (missing - before)
        if fits(padded, declared) and (all(dim == 1 for dim in added) or len(declared) == 1):
            return padded
    return None


def arrange(values: Array, signature: Signature, origin: str) -> Array:
    """A list or a grid of values from a file that states no shape. Columns make the last axes, and rows the first."""
    if (declared := signature.shape) is None:
        return values
    if values.ndim == 1:
        if (shape := _solve(values.size, declared, batched=True)) is not None:
            return values.reshape(shape)
        held = text.count(values.size, "value")
    else:
        for split in range(len(declared) - 1, 0, -1):
            rows = _solve(values.shape[0], declared[:split], batched=True)
            if rows and (columns := _solve(values.shape[1], declared[split:], batched=False)):
                return values.reshape(rows + columns)
        held = f"{text.count(values.shape[0], 'row')} of {text.count(values.shape[1], 'value')}"
        if with_unit_axes(values.shape[::-1], declared):
            raise InputError(
                f"{origin} has {held}, but {signature.name!r} is {signature}. Is a column missing, or is it transposed?"
            )
    advice = " State its shape after its name, as in ,shape=1x3x224x224." if _open(declared[1:]) > 1 else ""
    raise InputError(f"{origin} has {held}, from which {signature.name!r}, {signature}, cannot be made.{advice}")


def _open(declared: Declared) -> int:
    return sum(not isinstance(dim, int) for dim in declared)


def _solve(count: int, declared: Declared, *, batched: bool) -> Shape | None:
    """The shape with this many elements. Beside another open axis, a batch axis is 1."""
    if batched and _open(declared) > 1 and not isinstance(declared[0], int):
        declared = (1, *declared[1:])
    known = math.prod(dim for dim in declared if isinstance(dim, int))
    shape = tuple(dim if isinstance(dim, int) else count // known for dim in declared)
    return shape if _open(declared) <= 1 and math.prod(shape) == count else None
