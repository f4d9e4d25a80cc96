"""The mends that are worth considering for each site, with what they cost and the harm that they leave."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from onnxscope.analysis.repair.quant.draft import Refused, stored_bytes
from onnxscope.analysis.repair.quant.mends import (
    EXACT,
    KEPT,
    STRENGTHS,
    Activations,
    Mend,
    Weights,
    activation_choices,
    weight_choices,
)
from onnxscope.analysis.repair.quant.probe import Noise, Probe, Watched
from onnxscope.analysis.repair.quant.sites import Site

_RANK = 4e-4
"""The cost of each step down the list of mends. A cost of 1 is all the integer arithmetic, or twice the weights."""
_SIXTEEN = 0.7
"""Of the cost of float arithmetic, as 16-bit products are still integer ones on an accelerator."""
_FEW_BYTES = 1 << 16
_TRUSTED = 0.02
"""A mend that leaves less than this share of a site's noise is not worth a run to measure."""


@dataclass(eq=False)
class Option:
    site: Site
    mend: Mend
    energy: float
    """Of its noise."""
    harm: float = 0.0
    measured: bool = True
    """Until then, its harm is estimated from that of an option with similar noise."""
    size: int = 0
    """The bytes that it adds."""
    cost: float = 0.0

    @property
    def exact(self) -> bool:
        return self.mend == EXACT


class Options:
    def __init__(self, probe: Probe, sites: Sequence[Site], watched: Watched) -> None:
        self._probe, self._watched = probe, watched
        self._drafts: dict[Site, tuple[int, int]] = {}
        self.kept = {site: self._kept(site) for site in sites}
        self.offered: dict[Site, list[Option]] = {}
        self._bytes = max(sum(stored for _, stored in self._drafts.values()), _FEW_BYTES)

    def examine(self, site: Site) -> None:
        """Tries each mend on the site alone. Of the strengths of one kind, the best goes on."""
        weights, found = list(weight_choices(site)), []
        for activations in activation_choices(site):
            # Smoothing gives each channel a scale anyway.
            own = [each for each in weights if each is not Weights.CHANNELS or not Mend(each, activations).smooths]
            tried = list(self._priced(site, [Mend(own[-1], activations, x) for x in STRENGTHS.get(activations, [1])]))
            best = min(tried, key=lambda option: option.energy, default=None)
            for option in tried:
                # Whether clipping pays shows only at the outputs, so the full range goes on too.
                if option is best or option.mend.strength == 1:
                    found += [
                        option,
                        *self._priced(site, [Mend(x, activations, option.mend.strength) for x in own[:-1]]),
                    ]
        if all(op.weight and op.weight.source for op in site.weighted):
            found += self._priced(site, [EXACT])
        self.offered[site] = found
        self._estimate(site)
        for option in found:
            if option.mend.activations is Activations.SPLIT:  # The large part's noise hides what the small one gains.
                self.measure(option)
        self._probe.calibration.forget(site)

    def measure(self, option: Option) -> None:
        option.harm = self._probe.harm(self._probe.noise(option.site, option.mend), self._watched)
        option.measured = True
        self._estimate(option.site)

    def _kept(self, site: Site) -> Option:
        noise = self._probe.noise(site, KEPT)
        self._drafts[site] = _sizes(noise)
        silent = not any(gap.any() for gaps in noise.tensors for gap in gaps.values())
        return Option(site, KEPT, noise.energy, 0.0 if silent else self._probe.harm(noise, self._watched))

    def _priced(self, site: Site, mends: Sequence[Mend]) -> Iterator[Option]:
        for mend in mends:
            if mend == KEPT or (mend.activations is Activations.FLOAT and not site.weighted and mend != EXACT):
                continue
            with suppress(Refused):  # onnxruntime has no kernel for it
                noise = self._probe.noise(site, mend)
                size, stored = (new - old for new, old in zip(_sizes(noise), self._drafts[site], strict=True))
                lost = self._probe.arithmetic.lost(site, mend)
                lost *= _SIXTEEN if mend.activations is Activations.SIXTEEN else 1
                cost = max(stored, 0) / self._bytes + max(lost, 0) + _RANK * _rank(site, mend)
                yield Option(site, mend, noise.energy, measured=mend == EXACT, size=size, cost=cost)

    def _estimate(self, site: Site) -> None:
        kept = self.kept[site]
        known = [option for option in (kept, *self.offered[site]) if option.measured and option.energy]
        for option in (option for option in self.offered[site] if not option.measured):
            like = min(known, key=lambda other: abs(other.energy - option.energy), default=None)
            option.harm = like.harm * option.energy / like.energy if like else 0.0
            option.measured = option.energy < _TRUSTED * kept.energy and kept.harm < 0.01


def _rank(site: Site, mend: Mend) -> float:
    if mend == EXACT and not site.weighted and not site.products:
        return Activations.SPLIT + 1  # A result that no product needs in integers.
    return mend.weights + mend.activations


def _sizes(noise: Noise) -> tuple[int, int]:
    """Of the site's model, and of the weights in that."""
    return noise.draft.size, sum(stored_bytes(array) for array in noise.draft.arrays.values() if array.size > 1)
