"""The ways to mend a site, which of them a site can take, and what each is called."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import IntEnum

from onnxscope.analysis.repair.quant.lifted import DYNAMIC, Op
from onnxscope.analysis.repair.quant.sites import Site


class Weights(IntEnum):
    """Here and in Activations, from the least change to the greatest."""

    KEPT = 0
    CHANNELS = 1
    RANGE = 2
    WIDER = 3
    FLOAT = 8


class Activations(IntEnum):
    KEPT = 0
    SMOOTH = 2
    RANGE = 3
    SPLIT = 4
    APART = 5
    """As SMOOTH, once the few largest channels have been taken out for a small product in float."""
    SIXTEEN = 6
    FLOAT = 7


STRENGTHS = {
    Activations.SMOOTH: (0.35, 0.5, 0.62, 0.74, 0.86),
    Activations.APART: (0.4, 0.6, 0.8),
    Activations.RANGE: (1.0, 0.75, 0.5, 0.3),
}
"""The exponent of the outliers' scale, and the share of the samples' range that is kept."""


APART = 64
"""One channel in this many is taken out."""


@dataclass(frozen=True)
class Mend:
    weights: Weights = Weights.KEPT
    activations: Activations = Activations.KEPT
    strength: float = 1.0

    @property
    def in_bytes(self) -> bool:
        """Its products still multiply 8-bit integers."""
        return self.activations < Activations.SIXTEEN

    @property
    def smooths(self) -> bool:
        return self.activations in (Activations.SMOOTH, Activations.APART)

    @property
    def rounds(self) -> bool:
        """Its roundings still give one tensor of 8-bit codes each, which the node before can write."""
        return self.activations in (Activations.KEPT, Activations.RANGE)


KEPT, EXACT = Mend(), Mend(Weights.FLOAT, Activations.FLOAT)
Plan = Mapping[Site, Mend]
"""A site that is not in it stays as it is."""


def may_saturate(site: Site) -> bool:
    return bool(site.products) and any(op.weight.coded.may_saturate for op in site.weighted if op.weight)


def weight_choices(site: Site) -> Iterator[Weights]:
    """Short of float."""
    yield Weights.KEPT
    axes = {op.channel_axis for op in site.weighted}
    if len(axes) != 1 or None in axes or not all(op.weight and op.weight.source for op in site.weighted):
        return
    stored = [op.weight.coded for op in site.weighted if op.weight]
    if all(each.grid.bits == 8 for each in stored) and (any(each.grid.single for each in stored) or may_saturate(site)):
        yield Weights.CHANNELS
    if all(each.grid.bits < 8 and not each.grid.single for each in stored):
        yield Weights.RANGE
    if all(each.grid.bits < 8 or (each.reduced and not each.grid.block) for each in stored):
        yield Weights.WIDER


def activation_choices(site: Site) -> Iterator[Activations]:
    yield Activations.KEPT
    static = bool(site.roundings) and all(op.grid and op.grid.bits == 8 for op in site.roundings)
    dynamic = any(op.form in DYNAMIC for op in site.ops)
    weights = [op.weight for op in site.weighted]
    if (static or dynamic) and weights and len(set(weights)) == len(weights) and all(map(_smooths, site.weighted)):
        yield Activations.SMOOTH
        if all(op.kind == "MatMul" and op.weight and min(op.weight.exact.shape) >= APART for op in site.weighted):
            yield Activations.APART
    if static:
        yield Activations.RANGE
        yield from [Activations.SPLIT] * bool(site.concat)
        yield Activations.SIXTEEN
    if site.roundings or dynamic or any(op.settings.get("accuracy_level") == 4 for op in site.ops):
        yield Activations.FLOAT


def _smooths(op: Op) -> bool:
    grid = op.weight.coded.grid if op.weight and op.weight.source else None
    return op.input_axis is not None and grid is not None and grid.bits == 8 and not grid.block


def describe(site: Site, mend: Mend) -> str:
    weights = [op.weight.coded for op in site.weighted if op.weight]
    if mend.weights is Weights.FLOAT:
        return "float" if site.products else "float weights" if weights else "no quantisation of its result"
    bits = 8 if not weights or mend.weights is Weights.WIDER else weights[0].grid.bits
    per_channel = f"a scale for each {'channel' if site.products else 'row'}"
    words = []
    if mend.weights is Weights.CHANNELS or ((mend.weights is Weights.WIDER or mend.smooths) and weights[0].grid.single):
        words.append(per_channel)
    if (mend.weights is Weights.CHANNELS or mend.smooths) and may_saturate(site):
        words.append("codes whose products cannot saturate")
    if mend.weights is Weights.WIDER:
        words.append(f"8 bits for {7 if weights[0].reduced else weights[0].grid.bits}")
    if mend.weights is Weights.RANGE:
        words.append(f"a better range for each {'block' if weights[0].grid.block else 'channel'}")
    what = "input" if site.products else "result"
    unrounded = f"int{bits} weights with float arithmetic" if weights else f"no quantisation of its {what}"
    clipped = f", {mend.strength:.0%} of the samples'" * (mend.strength < 1)
    strength = f"at strength {mend.strength:g}"
    words.append(
        {
            Activations.SMOOTH: f"outliers' scale moved into the weights, {strength}",
            Activations.APART: f"1 channel in {APART} multiplied in float, and the rest evened out {strength}",
            Activations.RANGE: f"a better range for its {what}{clipped}",
            Activations.SPLIT: f"separate scales for the parts of its {what}",
            Activations.SIXTEEN: f"16 bits for its {what}",
            Activations.FLOAT: unrounded,
        }.get(mend.activations, "")
    )
    return "; ".join(filter(None, words))
