"""Resize, Upsample and GridSample."""

import itertools

import numpy as np

from onnxscope.backends.cpu.corrections.table import corrects
from onnxscope.model import Node
from onnxscope.operators import resampling
from onnxscope.tensors import Array, DType


@corrects("Resize", "Upsample")
def resize(node: Node, x: Array, *operands: Array | None) -> Array:
    get = node.attributes.get
    radius, lines = resampling.RADII[get("mode", "nearest")], resampling.lines(node, x, *operands)
    targets = {line.axis: line.target for line in lines}
    outside = np.zeros([targets.get(axis, dim) for axis, dim in enumerate(x.shape)], bool)
    if not outside.size or not lines:
        return x if not lines else outside.astype(x.dtype)
    precise = bool(radius) and (x.dtype.kind in "iu" or x.dtype == np.float64)
    y = x.astype(np.float64) if radius else x
    for line in sorted(lines, key=lambda line: line.scale):
        at = line.positions(nearest=not radius, precise=precise)
        np.moveaxis(outside, line.axis, 0)[line.outside(at)] = True
        y = _filter(node, y, line, at, radius) if radius else y.take(line.nearest(at), line.axis)
    if radius:
        # The specification does not say how integers round. onnxruntime truncates plain linear results.
        y = _narrow(y, x.dtype, truncate=radius == 1 and not get("antialias"))
    if outside.any():
        y[outside] = _narrow(np.array(get("extrapolation_value", 0.0)), x.dtype, truncate=True)
    return y


def _filter(node: Node, x: Array, line: resampling.Line, at: Array, radius: int) -> Array:
    taps, weights = line.taps(node, at, radius)
    samples = np.moveaxis(x, line.axis, -1).take(taps, -1, mode="clip")
    # A sample with no weight is no part of the result, even if it is infinite.
    sums: Array = (samples * weights).sum(-1, where=weights != 0)
    return np.moveaxis(sums, -1, line.axis)


def _narrow(y: Array, dtype: DType, *, truncate: bool) -> Array:
    if dtype.kind not in "iu":
        return y.astype(dtype)
    # Weights that sum to just under 1 must not turn a flat 255 into 254, or decide a tie.
    settled, limits = np.rint(y * 2**20) / 2**20, np.iinfo(dtype)
    whole = np.trunc(settled) if truncate else np.rint(settled)
    return np.asarray(np.nan_to_num(whole).clip(limits.min, np.nextafter(limits.max + 1.0, 0)), dtype)


@corrects("GridSample")
def grid_sample(node: Node, x: Array, grid: Array) -> Array:
    """Padding applies to each tap, and not to the point between them."""
    get, dims = node.attributes.get, x.shape[2:]
    radius, corners = resampling.RADII[get("mode", "linear")], get("align_corners", 0)
    if grid.ndim != x.ndim or (len(grid), grid.shape[-1]) != (len(x), len(dims)):
        raise ValueError("the grid does not fit the input")
    unit = np.moveaxis(grid.astype(np.result_type(grid, np.float32)), -1, 0)[::-1] + 1
    at = [u / 2 * (n - 1) if corners else (u * n - 1) / 2 for u, n in zip(unit, dims, strict=True)]
    padding = get("padding_mode", "zeros")
    lost = np.any(~np.isfinite(at) if padding == "reflection" else np.isnan(at), axis=0)
    margin = 2**52 if padding == "reflection" else 4  # Further out, nothing changes.
    at = [np.nan_to_num(p.astype(np.float64)).clip(-margin, n - 1 + margin) for p, n in zip(at, dims, strict=True)]
    images, batch = np.moveaxis(x, 1, -1), np.arange(len(x)).reshape(-1, *[1] * len(dims))
    y = np.zeros((*grid.shape[:-1], x.shape[1]), np.float64 if radius else x.dtype)
    for offsets in itertools.product(range(1 - radius, radius + 1) if radius else [0], repeat=len(dims)):
        taps = [(np.floor(p) if radius else np.rint(p)).astype(int) + k for p, k in zip(at, offsets, strict=True)]
        pixels = [_pixels(tap, n, padding, corners) for tap, n in zip(taps, dims, strict=True)]
        inside, samples = np.min(pixels, axis=0) >= 0, images[(batch, *pixels)]
        if radius:
            share = np.prod([resampling.weight(abs(p - tap), radius) for p, tap in zip(at, taps, strict=True)], axis=0)
            inside, samples = inside & (share != 0), y + share[..., None] * samples
        y[inside] = samples[inside]
    y[lost] = 0 if y.dtype.kind in "iubO" else np.nan
    return np.moveaxis(_narrow(y, x.dtype, truncate=True) if radius else y, -1, 1)


def _pixels(taps: Array, n: int, padding: str, corners: int) -> Array:
    """The pixel that stands at each index, or −1 for a zero."""
    there_and_back = np.r_[0:n, n - 1 - corners : corners - 1 : -1]
    pixels: dict[str, Array] = {
        "zeros": np.where((taps >= 0) & (taps < n), taps, -1),
        "border": taps.clip(0, n - 1),
        "reflection": there_and_back[taps % len(there_and_back)],
    }
    return pixels[padding]
