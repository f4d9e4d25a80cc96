"""Finds how far to go along the path of mends, by running the whole mended model."""

from collections.abc import Collection, Mapping, Sequence

from onnxscope import text
from onnxscope.analysis.repair.quant.draft import Draft, Refused, Session
from onnxscope.analysis.repair.quant.lifted import Lifted
from onnxscope.analysis.repair.quant.lower import Lowering
from onnxscope.analysis.repair.quant.mends import Plan
from onnxscope.analysis.repair.quant.options import Option, Options
from onnxscope.analysis.repair.quant.path import Path
from onnxscope.analysis.repair.quant.probe import Probe
from onnxscope.analysis.repair.quant.sites import Site
from onnxscope.analysis.repair.samples import Progress, Sample
from onnxscope.analysis.repair.trials import Trials
from onnxscope.lanes.matching import twin_feeds
from onnxscope.model import Model
from onnxscope.tensors import Difference, Value
from onnxscope.tensors.difference import Part

_NARROWING, _PRUNING = 4, 8
"""The most trials spent on shortening a path that works, and on dropping steps from within it."""
_ROUNDS = 3


class Bench:
    """Runs any form of the twin on a sample of the original."""

    def __init__(self, model: Model, twin: Model, outputs: Mapping[str, str], progress: Progress) -> None:
        self._model, self._twin, self.outputs, self._progress = model, twin, outputs, progress

    def feeds(self, sample: Sample) -> Mapping[str, Value]:
        return twin_feeds(self._model, self._twin, sample.feeds)[1].values

    def results(self, session: Session, sample: Sample, doing: str) -> dict[str, Value]:
        """Under the original's names."""
        self._progress(doing)
        found = session.run(list(self.outputs.values()), self.feeds(sample))
        return {mine: found[theirs] for mine, theirs in self.outputs.items()}

    def error(self, session: Session, sample: Sample, doing: str) -> Difference:
        try:
            return sample.error(self.results(session, sample, doing))
        except Refused as error:
            return Difference(1.0, incomparable=str(error).rstrip("."))


class Search:
    def __init__(
        self,
        lifted: Lifted,
        sites: Sequence[Site],
        bench: Bench,
        samples: Sequence[Sample],
        room: int | None,
        progress: Progress,
    ) -> None:
        """The first of the samples should be the twin's worst, as only those are probed."""
        self._lifted, self._sites, self._bench, self._samples, self._room = lifted, sites, bench, samples, room
        self.probe = Probe(lifted, sites, [bench.feeds(sample) for sample in samples], progress)
        self._watched: list[tuple[str, Part]] = []
        self._loaded: tuple[frozenset[Option], Session] | None = None
        self._count = 0
        self._watch(())
        self._start()

    def lowered(self, plan: Plan) -> tuple[Draft, Lowering]:
        lowering = Lowering(self._lifted, self.probe.calibration, plan, self._lifted.ops)
        return lowering.draft(self._lifted.inputs, self._lifted.twin.skeleton.graph.output), lowering

    def within(self, bound: float) -> Collection[Option]:
        """Steps that bring every sample within `bound`, or else all there are."""
        for remaining in reversed(range(_ROUNDS)):
            chosen = self._trials.settle((), lambda: self._choose(bound), bound)
            if not (remaining and self._trials.first_failure(chosen, bound) and self._watch(chosen)):
                break
            self._start()
        return chosen

    def furthest(self, size: int) -> Collection[Option]:
        """The steps with the least error that fit."""
        count = self.path.reach(0)
        while count and self.lowered(self.path.plan(self.path.steps[:count]))[0].size > size:
            count -= 1
        lengths = sorted({0, count // 2, count * 3 // 4, count})
        tried = {length: self._trials.worst(self.path.steps[:length], 0) for length in lengths}
        return self.path.steps[: min(lengths, key=lambda length: tried[length].severity)]

    def _start(self) -> None:
        aim = self._samples[0].judge.tolerance ** 2
        self.path = Path(Options(self.probe, self._sites, self._watched), aim, self._room)
        self._trials = Trials[Option](self._samples, self._attempt)

    def _choose(self, bound: float) -> Collection[Option]:
        """Each trial tells how far off the predicted harm is, and so where to try next."""
        path, failing, count = self.path, -1, 0
        while not (error := self._trials.worst(path.steps[:count], bound)).within(bound):
            ratio = (bound / max(error.severity[2], 1e-30)) ** 2
            aim = path.harm(path.steps[:count]) * min(max(0.95 * ratio, 0.1), 0.9)
            failing, count = count, path.reach(aim, count + 1)
            if count == failing:
                return path.steps
        for _ in range(_NARROWING):
            if (middle := (failing + count) // 2) > failing:
                passes = not self._trials.first_failure(path.steps[:middle], bound)
                failing, count = (failing, middle) if passes else (middle, count)
        steps = path.steps[:count]
        allowed = path.harm(steps) * (bound / max(self._trials.worst(steps, bound).error, 1e-30)) ** 2
        costliest = sorted(steps, key=lambda step: -step.cost)
        return self._trials.prune((), costliest, bound, _PRUNING, lambda some: path.harm(some) <= allowed)

    def _watch(self, steps: Collection[Option]) -> bool:
        """Notes the parts of outputs that are wrong, whose harm one norm would hide. True if any is new."""
        known, session = len(self._watched), self._session(frozenset(steps))
        for sample in self._samples:
            for name, gap in sample.judge.gaps(self._bench.results(session, sample, "Judging the outputs")).items():
                places = [(output, part.axis) for output, part in self._watched[known:]]
                if gap.part and (self._bench.outputs[name], gap.part.axis) not in places:
                    self._watched.append((self._bench.outputs[name], gap.part))
        return len(self._watched) > known

    def _attempt(self, steps: frozenset[Option], sample: Sample) -> Difference:
        session = self._session(steps)
        doing = f"Trial {self._count}, with {text.count(len(self.path.plan(steps)), 'change')}"
        return self._bench.error(session, sample, doing)

    def _session(self, steps: frozenset[Option]) -> Session:
        if not self._loaded or self._loaded[0] != steps:
            self._loaded, self._count = None, self._count + 1
            self._loaded = steps, self.lowered(self.path.plan(steps) if steps else {})[0].session()
        return self._loaded[1]
