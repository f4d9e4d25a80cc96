"""Finds the slices of a tensor that are wrong, where one norm over all of it would hide them. See docs/errors.md."""

import itertools
from collections.abc import Callable, Sequence

import numpy as np

from onnxscope import text
from onnxscope.tensors.difference import MASK_LEVEL, Part
from onnxscope.tensors.dtypes import Precision
from onnxscope.tensors.value import Array

MARGIN = 10
"""A slice's error must be this many times the noise."""
_FEW = 8
"""A slice of fewer elements is often small by chance."""
_NAMES = {
    1: ["element"],
    2: ["row", "column"],
    3: ["sample", "channel", "column"],
    4: ["sample", "channel", "row", "column"],
}


def least_noise(precision: Precision) -> float:
    """Relative to the size of what a value was made from."""
    return 1e-6 if precision is Precision.FP32 else precision.tolerance / MARGIN


def usual(sizes: Array) -> Array:
    """The scale of magnitudes whose origin is unknown: their root mean square, or less in slices far below that."""
    sizes = sizes.astype(np.float64)
    found = np.asarray(np.linalg.norm(sizes) / np.sqrt(max(sizes.size, 1)))
    for axis, length in enumerate(sizes.shape):
        if length > 1 and sizes.size >= _FEW * length:
            own = _norms(sizes, axis) / np.sqrt(sizes.size // length)
            found = np.minimum(
                found, np.where(own > 0, MARGIN * own, np.inf).reshape(-1, *[1] * (sizes.ndim - 1 - axis))
            )
    return np.asarray(np.maximum(sizes, found))


def find(
    a: Array,
    b: Array,
    tolerance: float,
    precision: Precision,
    scale: Callable[[bool], Array | None] = lambda _: None,
    dims: Sequence[object] = (),
) -> Part | None:
    """`scale` gives the size of what made each element of `a`. It is asked only if a slice is past tolerance.

    Its argument asks for sizes that are evened out: quantisation's error is a step, however small a value is by chance.
    """
    with np.errstate(all="ignore"):
        x, y = a.astype(np.float64), b.astype(np.float64)
        if not (x.size and x.min() > MASK_LEVEL and np.isfinite(x.sum() + y.sum())):
            finite = np.isfinite(x) & np.isfinite(y)
            if (masked := finite & (x <= MASK_LEVEL)).any():  # They are judged apart, as they need not be a mask.
                apart = (np.where(masked, -each, 0) for each in (x, y))
                if part := find(next(apart), next(apart), tolerance, precision, dims=dims):
                    return part
            ordinary = finite & ~masked
            x, y = np.where(ordinary, x, 0), np.where(ordinary, y, 0)
        gaps, found = y - x, []
        for axis in (axis for axis, length in enumerate(x.shape) if length > 1):
            errors, own = _norms(gaps, axis), _norms(x, axis)
            if not (past := errors > tolerance * own).any():
                continue
            few = x.size // len(errors) < _FEW
            if (sizes := scale(few and precision is Precision.COARSE)) is None:
                sizes = usual(np.abs(x))
            made_from = _norms(sizes, axis)
            live = (made_from > 0) & ((own > 0) | (errors > 0))
            share = 0.9 if few and live.sum() >= 100 else 0.5  # Noise in single values has a long tail.
            typical = float(np.quantile(errors[live] / made_from[live], share)) if live.any() else 0.0
            noise = min(typical, float(np.linalg.norm(errors) / np.linalg.norm(made_from)))
            if precision is Precision.FP32 and not few:
                noise = min(noise, precision.node_tolerance / MARGIN)  # More than that is no rounding.
            bound = max(MARGIN * max(noise, least_noise(precision)), tolerance * few)
            if (wrong := past & (errors > bound * made_from)).any():
                size, rest = np.linalg.norm(own[wrong]), np.linalg.norm(errors[~wrong])
                error = float(np.linalg.norm(errors[wrong]) / size) if size else 1.0
                explains = rest <= tolerance * np.linalg.norm(own[~wrong])
                found.append((bool(explains and not wrong.all()), -wrong.mean(), error, axis, wrong))
    if not found:
        return None
    # The axis along which the fault is most confined says most.
    confined, _, error, axis, wrong = max(found, key=lambda each: (each[0], round(min(each[2], 1), 1), *each[1:3]))
    if (not confined or wrong.mean() > 0.75) and np.linalg.norm(gaps) > tolerance * np.linalg.norm(x):
        return None  # It is wrong all over.
    indices = tuple(np.flatnonzero(wrong).tolist())
    state = (
        ("all zero" if x.size > len(wrong) or indices[1:] else "zero")
        if not y.take(indices, axis).any()
        else f"off by {text.error(error)}"
    )
    at = np.abs(gaps) * wrong.reshape([-1] + [1] * (x.ndim - 1 - axis))
    words = f"{_named(x.ndim, axis, indices, dims)} {'are' if indices[1:] else 'is'} {state}"
    return Part(axis, indices, error, words, int(at.argmax()))


def _norms(values: Array, axis: int) -> Array:
    rows = values.reshape(-1, values.shape[axis], int(np.prod(values.shape[axis + 1 :])))
    return np.asarray(np.sqrt(np.einsum("ijk,ijk->j", rows, rows)))


def _named(rank: int, axis: int, indices: Sequence[int], dims: Sequence[object]) -> str:
    runs = [[i for _, i in run] for _, run in itertools.groupby(enumerate(indices), lambda pair: pair[1] - pair[0])]
    listed = text.some((f"{run[0]} to {run[-1]}" if run[2:] else ", ".join(map(str, run)) for run in runs), 4)
    declared = dims[axis] if len(dims) == rank and isinstance(dims[axis], str) and axis else None
    noun = "position" if declared or rank not in _NAMES else _NAMES[rank][axis]
    where = f" of {declared}" if declared else f" (axis {axis})" if rank > 2 else ""
    return f"{noun}{'s' * bool(indices[1:])} {listed}{where}"
