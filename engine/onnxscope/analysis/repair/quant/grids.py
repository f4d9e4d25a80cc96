"""How integers stand for real numbers, and how to choose that for a tensor."""

from dataclasses import dataclass, replace

import ml_dtypes
import numpy as np

from onnxscope.backends.cpu import pairs
from onnxscope.tensors import Array, DType, Shape

_SHRINKS = 1.0, 0.92, 0.84
"""Shares of a block's range that are tried, where there are so few codes that clipping pays."""


@dataclass(frozen=True, eq=False)
class Grid:
    """As DequantizeLinear has it: one scale, one for each slice along `axis`, or one for each `block` along it."""

    scale: Array
    zero: Array
    dtype: DType
    """Of the codes."""
    axis: int = 0
    block: int = 0

    @property
    def bits(self) -> int:
        return int(ml_dtypes.iinfo(self.dtype).bits)

    @property
    def single(self) -> bool:
        return self.scale.size == 1 and not self.block

    @property
    def symmetric(self) -> bool:
        return bool((self.zero.astype(np.float32) == middle(self.dtype)).all())

    @property
    def ends(self) -> tuple[float, float]:
        """The least and the greatest value that it has."""
        limits, zero = ml_dtypes.iinfo(self.dtype), self.zero.astype(np.float64)
        return float(((limits.min - zero) * self.scale).min()), float(((limits.max - zero) * self.scale).max())

    def equals(self, other: "Grid") -> bool:
        return np.array_equal(self.scale, other.scale) and np.array_equal(self.zero, other.zero)

    def decode(self, codes: Array) -> Array:
        centred = codes.astype(np.float32) - self.spread(self.zero, codes.shape)
        return np.asarray(centred * self.spread(self.scale, codes.shape), self.scale.dtype)

    def encode(self, values: Array) -> Array:
        limits = ml_dtypes.iinfo(self.dtype)
        codes = np.rint(values / self.spread(self.scale, values.shape)) + self.spread(self.zero, values.shape)
        return np.asarray(np.clip(codes, limits.min, min(limits.max, 2**31 - 128))).astype(self.dtype)

    def spread(self, parameter: Array, shape: Shape) -> Array:
        """The scale or the zero point, so that it broadcasts to a tensor."""
        wide = parameter.astype(np.float32)
        if wide.size == 1:
            return wide.reshape(())
        if self.block:
            return np.repeat(wide, self.block, self.axis)[tuple(map(slice, shape))]
        return wide.reshape(-1, *[1] * (len(shape) - 1 - self.axis))


@dataclass(frozen=True, eq=False)
class Coded:
    codes: Array
    grid: Grid

    @property
    def reduced(self) -> bool:
        """It uses seven of its eight bits, so that products cannot saturate on processors without VNNI."""
        if self.grid.bits != 8 or self.codes.size < 64:
            return False
        low, high = int(self.codes.min()), int(self.codes.max())
        return low >= -64 and high <= 64 if self.grid.dtype == np.int8 else high <= 127

    @property
    def may_saturate(self) -> bool:
        """On this processor."""
        return self.grid.dtype == np.int8 and not (self.reduced or self.grid.block) and pairs.saturate()


def middle(dtype: DType) -> int:
    limits = ml_dtypes.iinfo(dtype)
    return (int(limits.min) + int(limits.max) + 1) // 2


def spanning(low: float, high: float, like: Grid, bits: int = 8) -> Grid:
    """One scale for a range of activations, as signed and as symmetric as `like`."""
    signed = ml_dtypes.iinfo(like.dtype).min < 0
    dtype, low, high = np.dtype(f"{'i' if signed else 'u'}{bits // 8}"), min(low, 0), max(high, 0)
    symmetric, limits = signed and like.symmetric, np.iinfo(dtype)
    scale = _usable(max(-low, high) / limits.max if symmetric else (high - low) / (2**bits - 1), like)
    zero = 0 if symmetric else min(limits.min + round(-low / float(scale)), limits.max)
    return Grid(scale, np.asarray(zero, dtype), dtype)


def symmetric(values: Array, like: Grid, *, reduced: bool = False, least: Array | float = 0.0) -> Coded:
    """Eight bits, with the type, axis and blocks of `like`, and no scale under `least`.

    onnxruntime's convolutions need one zero point for all channels.
    """
    peaks = np.abs(_grouped(values, like)).max(-1)
    scale = _usable(np.maximum(_ungrouped(peaks, like) / (63 if reduced else 127), least), like)
    zero = middle(like.dtype) // (2 if reduced else 1)
    grid = replace(like, scale=scale, zero=np.full(scale.shape, zero, like.dtype))
    return Coded(grid.encode(values), grid)


def refitted(values: Array, like: Grid, importance: Array) -> Coded:
    """The same bits and blocks. Each block gets the range and zero point that give the least weighted error."""
    groups, limits = _grouped(values, like), ml_dtypes.iinfo(like.dtype)
    weights = _grouped(np.broadcast_to(importance, values.shape), like)
    top = int(limits.max) - int(limits.min)
    low, high = np.minimum(groups.min(-1), 0), np.maximum(groups.max(-1), 0)
    step = _usable((high - low) / top, like).astype(np.float32)
    zero = np.rint(-low / step).clip(0, top)
    best, gain = step, np.zeros_like(step)
    for shrink in _SHRINKS:
        codes = np.rint(groups / (step * shrink)[..., None])
        np.clip(codes, -zero[..., None], top - zero[..., None], out=codes)
        weighted = codes * weights
        overlap, size = (np.einsum("...i,...i", weighted, each) for each in (groups, codes))
        fitted = overlap / np.maximum(size, 1e-30)  # by least squares, which takes fitted × overlap off the error
        best, gain = np.where(fitted * overlap > gain, fitted, best), np.maximum(fitted * overlap, gain)
    zero = _ungrouped(zero + int(limits.min), like).astype(like.dtype)
    grid = replace(like, scale=_usable(_ungrouped(best, like), like), zero=zero)
    return Coded(grid.encode(values), grid)


def _usable(scale: Array | float, like: Grid) -> Array:
    """Positive, and far enough from underflow that two can be multiplied."""
    return np.asarray(np.maximum(scale, 1e-12 if like.scale.itemsize > 2 else 1e-7), like.scale.dtype)


def _grouped(values: Array, like: Grid) -> Array:
    """With the elements that share a scale along the last axis."""
    values = values.astype(np.float32, copy=False)
    if not like.block:
        return np.moveaxis(values, like.axis, 0).reshape(values.shape[like.axis], -1)
    rows = np.moveaxis(values, like.axis, -1)
    if short := -rows.shape[-1] % like.block:
        rows = np.pad(rows, [(0, 0)] * (rows.ndim - 1) + [(0, short)])
    return np.ascontiguousarray(rows).reshape(*rows.shape[:-1], -1, like.block)


def _ungrouped(parameter: Array, like: Grid) -> Array:
    return np.moveaxis(parameter, -1, like.axis) if like.block else parameter
