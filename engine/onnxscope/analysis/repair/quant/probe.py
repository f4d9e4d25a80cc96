"""Measures what one site's rounding does to the outputs, while every other site is exact.

The float model is loaded once, with an input for noise after each site. A site's noise is the difference that its real
operators make on exact inputs, so that trying a mend costs a model of a few nodes, and one run.
"""

import copy
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import onnx

from onnxscope.analysis.repair.quant.arithmetic import Arithmetic
from onnxscope.analysis.repair.quant.calibration import Calibration
from onnxscope.analysis.repair.quant.draft import Draft, declare
from onnxscope.analysis.repair.quant.lifted import Lifted, Op
from onnxscope.analysis.repair.quant.lower import Lowering
from onnxscope.analysis.repair.quant.mends import EXACT, Mend
from onnxscope.analysis.repair.quant.sites import Site
from onnxscope.analysis.repair.samples import Progress
from onnxscope.tensors import Array, Value, difference
from onnxscope.tensors.difference import MASK_LEVEL, Part

_MULTIPLICATIONS = 8e9
_BYTES = 1 << 30
_MOST = 8
"""Samples are kept for probing while they stay within all three of these. One always is."""
_RUINED = 4.0
"""The most harm that an output can come to."""

Tensors = Mapping[str, Array]
Watched = Collection[tuple[str, Part]]
"""Parts of the twin's outputs that count as much as a whole output does."""


@dataclass(frozen=True)
class Noise:
    """What a site adds to its outputs, on each sample that is probed."""

    tensors: Sequence[Tensors]
    energy: float
    draft: Draft


class Probe:
    def __init__(
        self, lifted: Lifted, sites: Sequence[Site], feeds: Sequence[Mapping[str, Value]], progress: Progress
    ) -> None:
        """The first few of `feeds` are probed. Of many, they do not calibrate, so that clipping counts as harm."""
        self._lifted, self._progress = lifted, progress
        self.calibration, self.arithmetic = Calibration(sites), Arithmetic(lifted, sites)
        self._silence = {_noise(name): np.zeros((), site.dtype) for site in sites for name in site.outputs}
        noisy = {name for site in sites for name in site.outputs}
        self._results = {name: _noisy(name) if name in noisy else name for name in lifted.results}
        kept = dict.fromkeys([*(name for site in sites for name in (*site.inputs, *site.outputs)), *lifted.results])
        watched = [*kept, *self.arithmetic.wanted, *(name for name, _ in self.calibration.wanted)]
        given = {each.name for each in lifted.twin.graph.inputs}
        fetched = [name for name in dict.fromkeys(watched) if name in lifted.producers]
        inputs = [*lifted.inputs, *(declare(name, zero) for name, zero in self._silence.items())]
        outputs = [onnx.ValueInfoProto(name=name) for name in dict.fromkeys([*fetched, *self._results.values()])]
        self._session = _Noisy(lifted, self.calibration, sites).draft(inputs, outputs).session()
        self._samples: list[tuple[Mapping[str, Value], Tensors]] = []
        held, apart = 0, len(feeds) >= _MOST
        for number, values in enumerate(feeds):
            progress("Calibrating")
            tensors = {**lifted.constants, **values, **self._session.run(fetched, {**values, **self._silence})}
            self.arithmetic.add(tensors)
            held += sum(getattr(tensors[name], "nbytes", 0) for name in kept if name not in given)
            fits = number < _MOST and held < _BYTES and self.arithmetic.total < 1.1 * _MULTIPLICATIONS
            if probed := not number or (fits and not (apart and 3 * number >= len(feeds))):
                self._samples.append((values, {name: tensors[name] for name in kept}))
            if not (probed and apart):
                self.calibration.add(tensors)

    @property
    def exact(self) -> Tensors:
        """The first sample's tensors, with all quantisation undone."""
        return self._samples[0][1]

    def noise(self, site: Site, mend: Mend) -> Noise:
        self._progress(f"Trying mends for {site.nodes[0]}" if mend != Mend() else "Measuring each node's harm")
        inputs = [declare(name, self.exact[name], [None] * self.exact[name].ndim) for name in site.inputs]
        outputs = [onnx.ValueInfoProto(name=name) for name in site.outputs]
        draft = Lowering(self._lifted, self.calibration, {site: mend}, site.ops).draft(inputs, outputs)
        if mend == EXACT:
            return Noise([], 0.0, draft)
        session, found, energy = draft.session(), [], 0.0
        for _, exact in self._samples:
            results = session.run(site.outputs, {name: exact[name] for name in site.inputs})
            with np.errstate(all="ignore"):
                found.append({name: results[name] - exact[name] for name in site.outputs})
                energy += sum(_energy(gap, exact[name]) for name, gap in found[-1].items())
        return Noise(found, energy, draft)

    def harm(self, noise: Noise, watched: Watched) -> float:
        """The mean square of the outputs' error. The harms of several sites add up, more or less."""
        total = 0.0
        for (values, exact), gaps in zip(self._samples, noise.tensors, strict=False):
            feeds = {**values, **self._silence, **{_noise(name): np.asarray(gap) for name, gap in gaps.items()}}
            found = self._session.run(list(dict.fromkeys(self._results.values())), feeds)
            kinds: dict[str, list[float]] = {}
            for name, fetched in self._results.items():
                # The sixty caches of a decoder, which differ only in their numbers, must not drown its logits.
                kind = "".join(letter for letter in name if not letter.isdigit())
                kinds.setdefault(kind, []).append(_squared(exact[name], found[fetched]))
            total += sum(float(np.mean(each)) for each in kinds.values())
            for name, part in watched:
                a, b = exact[name], found[self._results[name]]
                if a.shape == b.shape and max(part.indices) < a.shape[part.axis]:
                    total += _squared(a.take(part.indices, part.axis), b.take(part.indices, part.axis))
        return total / len(self._samples)


class _Noisy(Lowering):
    def __init__(self, lifted: Lifted, calibration: Calibration, sites: Sequence[Site]) -> None:
        super().__init__(lifted, calibration, dict.fromkeys(sites, EXACT), lifted.ops)
        self._owners = {name: site for site in sites for name in site.outputs}

    def _write(self, op: Op, mend: Mend, inputs: list[str]) -> None:
        foreign = {name for name in op.inputs if name in self._owners and self._owners[name] is not self._sites.get(op)}
        named = zip(op.inputs, inputs, strict=True)
        inputs = [_noisy(name) if name in foreign else given for name, given in named]
        if op.proto and (captured := {name: _noisy(name) for name in op.captures if name in self._owners}):
            op = replace(
                op, proto=_reading(copy.deepcopy(op.proto), captured), captures=(*op.captures, *captured.values())
            )
        super()._write(op, mend, inputs)
        for name in filter(self._owners.__contains__, op.outputs):
            self._node("Add", [self._aliases.get(name, name), _noise(name)], [_noisy(name)])


def _reading(node: onnx.NodeProto, names: Mapping[str, str]) -> onnx.NodeProto:
    """Changes what a node and its bodies read."""
    node.input[:] = [names.get(name, name) for name in node.input]
    for inner in (inner for attribute in node.attribute for inner in attribute.g.node):
        _reading(inner, names)
    return node


def _noise(name: str) -> str:
    return f"{name} (noise)"


def _noisy(name: str) -> str:
    return f"{name} (noisy)"


def _energy(gap: Array, exact: Array) -> float:
    """An attention mask may be clipped at no cost."""
    gap = gap.astype(np.float32, copy=False).reshape(-1)
    if exact.min(initial=0) <= MASK_LEVEL or not np.isfinite(gap.sum()):
        gap = np.where((exact.reshape(-1) > MASK_LEVEL) & np.isfinite(gap), gap, 0).astype(np.float64)
    return float(np.einsum("i,i", gap, gap))


def _squared(a: Value, b: Value) -> float:
    gap = difference(a, b)
    return _RUINED if gap.nonfinite or gap.incomparable else min(gap.error**2, _RUINED)
