"""Chooses the constants to clamp and the nodes to keep, by simulated conversions."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from onnxscope import text
from onnxscope.analysis.half.convert import constants
from onnxscope.analysis.half.plan import Halving
from onnxscope.analysis.half.simulator import STANDS_FOR_INFINITY, Harm, Simulator
from onnxscope.analysis.repair.samples import Progress, Sample
from onnxscope.analysis.repair.trials import Trials
from onnxscope.model import Model, Node
from onnxscope.tensors import Difference, Precision
from onnxscope.tensors.dtypes import HALF_MAX

BOUND = 1e4
"""What a mask is clamped to. It still zeroes a softmax, and several can be added without overflow."""
_PRUNING = 48
"""The most trials spent on making one set smaller. A few culprits take fewer; going on would only fit the noise."""

Measure = Node | str
"""A node to keep, or the name of a constant to clamp."""


@dataclass(frozen=True)
class Recipe:
    kept: Mapping[Node, str] = field(default_factory=dict)
    """The nodes that stay in float32, each with what float16 does to it, if that is more than rounding."""
    clamped: Mapping[str, float] = field(default_factory=dict)
    """The constants that are clamped to ±BOUND, each with the largest value that it had."""


class Search:
    def __init__(self, model: Model, halves: Halving, samples: Sequence[Sample], progress: Progress) -> None:
        self.simulator = Simulator(model, halves, progress)
        self._model = model
        self._nodes = list(halves)
        self._trials = Trials[Measure](samples, self._attempt)
        self._harms: dict[int, Harm] = {}
        self._masks: dict[str, float] = {}
        self._sizes: dict[str, int] = {}
        for name, array in constants(model):
            self._sizes[name] = array.size
            huge = array[(array < -HALF_MAX) | (array >= STANDS_FOR_INFINITY)]
            if np.isfinite(huge).any():
                self._masks[name] = float(max(huge[np.isfinite(huge)].flat, key=abs))

    def recipe(self, bound: float) -> Recipe:
        """One whose outputs are within `bound` on every sample. At worst it keeps every node."""
        clamps = self._safe_clamps(bound)
        self._survey(clamps)
        chosen = self._trials.settle(self._overflowing(), lambda: self._choose(clamps, bound), bound)
        kept = {node: self._reason(node) for node in self._nodes if node in chosen}
        return Recipe(kept, {name: value for name, value in self._masks.items() if name in chosen})

    def _choose(self, clamps: list[str], bound: float) -> Collection[Measure]:
        required = self._overflowing()
        for stage in self._stages():
            # The costliest come first, where pruning begins; a clamp costs nothing at run time.
            optional: list[Measure] = [*(node for node in stage if node not in required), *clamps]
            if self._trials.passes([*required, *optional], bound):
                return self._trials.prune(required, optional, bound, _PRUNING)
        return self._nodes

    def _stages(self) -> Iterator[list[Node]]:
        """Ever larger sets: none, those that float16 harms, all without weights, then more and more with weights."""
        yield []
        harmed = [node for node in self._nodes if not self._gap(node).within(Precision.FP16.node_tolerance)]
        yield sorted(harmed, key=self._weighs, reverse=True)
        light = [node for node in self._nodes if not self._weighs(node)]
        heavy = sorted(filter(self._weighs, self._nodes), key=lambda node: self._gap(node).severity)
        count = sum(not self._gap(node).within(Precision.FP16.node_tolerance) for node in heavy)
        while count < len(heavy):
            yield [*heavy[len(heavy) - count :], *light]
            count = 2 * count + 1
        yield [*heavy, *light]

    def _safe_clamps(self, bound: float) -> list[str]:
        """Those that change next to nothing while every node is still in float32."""

        def safe(names: Collection[str]) -> bool:
            return not names or not self._trials.first_failure([*self._nodes, *names], bound / 10)

        return list(self._masks) if safe(self._masks) else [name for name in self._masks if safe([name])]

    def _survey(self, clamps: Collection[str]) -> None:
        if not self._harms:
            self._configure(clamps)
            self.simulator.harms = self._harms
            for sample in self._trials.samples:
                self.simulator.outputs(self._model, sample.feeds, "Looking for what float16 harms")
            self.simulator.harms = None

    def _attempt(self, measures: Collection[Measure], sample: Sample) -> Difference:
        self._configure(measures)
        doing = f"Trial {len(self._trials) + 1}, keeping {text.count(len(self.simulator.keep), 'node')}"
        return self.simulator.error(self._model, sample, doing)

    def _configure(self, measures: Collection[Measure]) -> None:
        self.simulator.keep = {measure.id for measure in measures if isinstance(measure, Node)}
        self.simulator.clamp = {measure: BOUND for measure in measures if isinstance(measure, str)}

    def _overflowing(self) -> set[Node]:
        return {node for node in self._nodes if node.id in self._harms and self._harms[node.id].overflow}

    def _gap(self, node: Node) -> Difference:
        return self._harms[node.id].gap if node.id in self._harms else Difference()

    def _weighs(self, node: Node) -> bool:
        return any(self._sizes.get(name, 0) > 4096 for name in node.inputs)

    def _reason(self, node: Node) -> str:
        return self._harms[node.id].reason if node.id in self._harms else ""
