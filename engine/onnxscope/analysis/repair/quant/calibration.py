"""What the samples show of the activations, and the grids, factors and codes that a mend takes from that."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from onnxscope.analysis.repair.quant import grids
from onnxscope.analysis.repair.quant.grids import Coded, Grid
from onnxscope.analysis.repair.quant.lifted import Op, Weight
from onnxscope.analysis.repair.quant.mends import APART, Activations, Mend, Weights
from onnxscope.analysis.repair.quant.sites import Site
from onnxscope.tensors import Array
from onnxscope.tensors.difference import MASK_LEVEL

_MASK_DEPTH = 16
"""This far below every other score, an attention mask still closes a softmax."""
_HEADROOM = 1.25
"""For a range that every channel fills, and so one that unseen samples are sure to pass."""
_HEADROOM_16 = 2.0


@dataclass(frozen=True)
class Extent:
    """Of each channel of a tensor, or of all of it as one."""

    low: Array
    high: Array
    energy: Array
    masked: bool

    @staticmethod
    def of(values: Array, axis: int | None) -> "Extent":
        channels = 1 if axis is None else values.shape[axis]
        shape = (len(values), channels, -1) if axis == 1 and values.size else (-1, channels, 1)
        rows = values.astype(np.float32, copy=False).reshape((1, 1, -1) if axis is None else shape)
        masked = bool(rows.min(initial=0) <= MASK_LEVEL) and rows.max() < -MASK_LEVEL / 8
        if masked or not np.isfinite(rows.sum()):
            rows = np.where(np.isfinite(rows) & (rows > MASK_LEVEL), rows, 0)
        energy = np.einsum("ijk,ijk->j", rows, rows)
        return Extent(rows.min((0, 2), initial=0), rows.max((0, 2), initial=0), energy, masked)

    def __or__(self, other: "Extent") -> "Extent":
        low, high = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        return Extent(low, high, self.energy + other.energy, self.masked or other.masked)

    @property
    def peaks(self) -> Array:
        return np.asarray(np.maximum(-self.low, self.high))


class Calibration:
    def __init__(self, sites: Sequence[Site]) -> None:
        self.wanted = list(dict.fromkeys(key for site in sites for key in _watched(site)))
        self.extents: dict[tuple[str, int | None], Extent] = {}
        self._coded: dict[tuple[Weight, Mend], Coded] = {}

    def add(self, tensors: Mapping[str, Array]) -> None:
        for name, axis in self.wanted:
            found = Extent.of(tensors[name], axis)
            self.extents[name, axis] = self.extents[name, axis] | found if (name, axis) in self.extents else found

    def grid(self, site: Site, rounding: Op, mend: Mend) -> Grid:
        """Roundings that shared a grid still do."""
        assert rounding.grid
        if mend.activations is Activations.KEPT:
            return rounding.grid
        first = next(op for op in site.roundings if op.grid and op.grid.equals(rounding.grid))
        low, high = self.span(first.outputs[0])
        wide = mend.activations is Activations.SIXTEEN
        share, (least, most) = _HEADROOM_16 if wide else mend.strength, rounding.clamp or (-np.inf, np.inf)
        return grids.spanning(max(low * share, least), min(high * share, most), rounding.grid, 16 if wide else 8)

    def span(self, name: str) -> tuple[float, float]:
        extent = self.extents[name, None]
        return float(extent.low[0]) - _MASK_DEPTH * extent.masked, float(extent.high[0])

    def outlying(self, op: Op) -> Array:
        """The channels of a product's input that Activations.APART takes out."""
        peaks = self.extents[op.inputs[0], op.input_axis].peaks
        return np.sort(np.argsort(-peaks, kind="stable")[: len(peaks) // APART]).astype(np.int64)

    def factors(self, site: Site, op: Op, mend: Mend) -> tuple[Array, Array]:
        """For each channel of a product's input, and for the weights that meet it, as in SmoothQuant.

        Other products that read the same tensor along the same axis get the same.
        """
        read = op.inputs[0], op.input_axis
        readers = (other for other in site.products if (other.inputs[0], other.input_axis) == read)
        peaks = _floored(self.extents[read].peaks)
        rows = _floored(np.max([_row_peaks(other) for other in readers], 0))
        moved = peaks**mend.strength / rows ** (1 - mend.strength)
        factors = np.stack([np.median(moved) / moved, moved / np.median(moved)]).astype(np.float32)
        if mend.activations is Activations.APART:
            factors[:, self.outlying(op)] = 0
        return factors[0], factors[1]

    def smoothed_grid(self, site: Site, op: Op, mend: Mend) -> Grid:
        extent, factors = self.extents[op.inputs[0], op.input_axis], self.factors(site, op, mend)[0] * _HEADROOM
        like = site.roundings[0].grid
        assert like
        return grids.spanning(float((extent.low * factors).min()), float((extent.high * factors).max()), like)

    def coded(self, site: Site, op: Op, mend: Mend) -> Coded | None:
        """The node's weight under a mend. None if it is in float."""
        assert op.weight
        if mend.weights is Weights.FLOAT:
            return None
        if mend.weights is Weights.KEPT and not mend.smooths:
            return op.weight.coded
        if (key := (op.weight, mend if mend.smooths else Mend(mend.weights))) not in self._coded:
            self._coded[key] = self._quantised(site, op, mend)
        return self._coded[key]

    def forget(self, site: Site) -> None:
        """Frees the codes of the strengths that were tried."""
        weights = {op.weight for op in site.ops}
        self._coded = {key: coded for key, coded in self._coded.items() if not (key[1].smooths and key[0] in weights)}

    def _quantised(self, site: Site, op: Op, mend: Mend) -> Coded:
        assert op.weight and op.channel_axis is not None
        values, stored, change = op.weight.exact, op.weight.coded, mend.weights
        like = stored.grid if stored.grid.block else replace(stored.grid, axis=op.channel_axis)
        if change is Weights.RANGE:
            product = next((each for each in site.products if each.weight is op.weight and each.input_axis), None)
            energy = self.extents[product.inputs[0], product.input_axis].energy if product else np.ones(1)
            importance = (energy / max(float(energy.mean()), 1e-30) + 0.05).astype(np.float32)
            return grids.refitted(values, like, _along_rows(product, importance) if product else importance)
        if mend.smooths:
            values = values * _along_rows(op, self.factors(site, op, mend)[1])
        least: Array | float = 0.0
        if stored.grid.bits < 8:
            like = replace(like, dtype=np.dtype(np.uint8 if op.form or "uint" in like.dtype.name else np.int8))
        elif (change is Weights.WIDER and like.dtype == np.int8) or (stored.may_saturate and site.products):
            least = _pair_peaks(values, like.axis) / 127
        if op.bias and op.bias.exact.shape == (values.shape[like.axis],) and not like.block:
            # The bias must fit 32 bits at the product of the scales, even if the input's becomes much finer.
            unit = float(op.bias.coded.grid.scale.max() / stored.grid.scale.max())
            least = np.maximum(least, np.abs(op.bias.exact.astype(np.float32)) / (unit * 2**24))
        return grids.symmetric(values, like, reduced=stored.reduced and change is not Weights.WIDER, least=least)


def _watched(site: Site) -> Iterator[tuple[str, int | None]]:
    yield from ((op.outputs[0], None) for op in site.roundings)
    yield from ((op.inputs[0], op.input_axis) for op in site.products if op.input_axis is not None)
    yield from ((name, None) for name in (site.concat.inputs if site.concat else ()))


def _floored(sizes: Array) -> Array:
    """A channel that is quiet on the samples may not be on others."""
    return np.asarray(
        np.maximum(sizes, max(float(np.median(sizes[sizes > 0])) / 2, 1e-12)) if sizes.any() else sizes + 1
    )


def _pair_peaks(values: Array, axis: int) -> Array:
    """For each channel, the largest sum of two neighbours, with a convolution's inputs last or first.

    Without VNNI, x86 adds the products of two neighbours in 16 bits, which is why a twin has weights of seven bits.
    Eight are as safe if no two neighbours add up to more than 128.
    """
    channels = np.moveaxis(values, axis, 0)
    orders = (each.reshape(len(channels), -1) for each in (channels, np.moveaxis(channels, 1, -1)))
    return np.asarray(np.max([np.abs(rows[:, 1:] + rows[:, :-1]).max(1, initial=0) for rows in orders], 0))


def _row_peaks(op: Op) -> Array:
    """The largest weight that meets each channel of the input."""
    assert op.weight
    sizes = np.abs(op.weight.exact.astype(np.float32, copy=False))
    if op.kind != "Conv":
        return np.asarray(sizes.max(op.channel_axis))
    groups = op.attributes.get("group", 1)
    return np.asarray(sizes.reshape(groups, len(sizes) // groups, sizes.shape[1], -1).max((1, 3)).reshape(-1))


def _along_rows(op: Op, values: Array) -> Array:
    """One value for each channel of the input, so that it broadcasts to the weight."""
    assert op.weight
    if op.kind != "Conv":
        return values[:, None] if op.channel_axis else values
    shape, groups = op.weight.exact.shape, op.attributes.get("group", 1)
    return np.repeat(values.reshape(groups, -1), shape[0] // groups, 0).reshape(*shape[:2], *[1] * (len(shape) - 2))
