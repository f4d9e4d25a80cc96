"""Mends a quantised twin until its outputs are within tolerance, and proves it on samples that it has not seen."""

import statistics
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cached_property

from onnxscope import text
from onnxscope.analysis.half.convert import rewrite
from onnxscope.analysis.repair.quant.changes import departures, explain
from onnxscope.analysis.repair.quant.draft import Draft, Refused
from onnxscope.analysis.repair.quant.lift import lift
from onnxscope.analysis.repair.quant.options import Option
from onnxscope.analysis.repair.quant.originals import restore
from onnxscope.analysis.repair.quant.result import Point, QuantFix
from onnxscope.analysis.repair.quant.search import Bench, Search
from onnxscope.analysis.repair.quant.sites import find_sites
from onnxscope.analysis.repair.samples import Progress, Runner, Sample, doubts
from onnxscope.analysis.repair.validity import objections
from onnxscope.debugger.stepper import check_tolerance
from onnxscope.errors import InputError
from onnxscope.inputs import Feeds
from onnxscope.model import Model, load
from onnxscope.model.graph import SHAPE_OPS
from onnxscope.tensors import Difference, Precision, is_float
from onnxscope.tensors.difference import worst

ENOUGH = 6
"""From this many samples on, every third is held back from the search."""
_SEARCHED = 32
"""Any more samples than this only verify."""
_MARGIN = 0.85
"""The share of the tolerance that the search aims for, as unseen samples may do worse."""
_ATTEMPTS = 4
_POINTS = 10
_TIMING = 1.0
"""Seconds spent on the latency of each model, if its runs are short."""


def find_quant_fix(
    model: Model,
    twin: Model,
    inputs: Mapping[str, Feeds],
    tolerance: float | None = None,
    max_size: int | None = None,
    progress: Progress = lambda _: None,
    *,
    curve: bool = False,
) -> QuantFix:
    """`inputs` has each sample by its name. With `max_size`, the least error within that many bytes is sought."""
    check_tolerance(tolerance)
    try:
        with closing(Runner(progress)) as runner:
            repair = _Repair(model, twin, runner, inputs, tolerance, max_size, progress)
            fix = repair.fix()
            return repair.timed(replace(fix, curve=repair.curve(fix.after) if curve else ()))
    except Refused as error:
        raise InputError(f"onnxruntime cannot run {twin.name}: {str(error).rstrip('.')}.") from error


class _Repair:
    def __init__(
        self,
        model: Model,
        twin: Model,
        runner: Runner,
        inputs: Mapping[str, Feeds],
        tolerance: float | None,
        max_size: int | None,
        progress: Progress,
    ) -> None:
        self._model, self._twin, self._max_size, self._progress = model, twin, max_size, progress
        _check(model, twin)
        self._lifted = lifted = lift(replace(load(rewrite(twin, {})), name=twin.name))
        self._sites = find_sites(lifted)
        if not self._sites:
            kinds = text.some(dict.fromkeys(node.op for node in twin.nodes.values() if node.is_quantised))
            raise InputError(
                f"{twin.name} is quantised only in forms that cannot be mended, or within bodies: {kinds}."
            )
        self._plain = Draft.whole(lifted.twin)
        if max_size is not None and max_size < self._plain.size:
            sizes = f"{self._plain.size:,} bytes already, which is more than {max_size:,}"
            raise InputError(f"{twin.name} has {sizes}. Mending it cannot make it smaller.")
        progress("Matching the models")
        outputs = restore(lifted, model, next(iter(inputs.values())))
        if missing := [each.name for each in model.graph.outputs if each.name not in outputs]:
            raise InputError(f"{twin.name} lacks the output {text.some(missing)}, so it cannot be verified.")
        self._bench = Bench(model, lifted.twin, outputs, progress)
        self._samples = runner.samples(model, inputs, _precisions(lifted.twin, outputs), tolerance)
        self._tolerance = self._samples[0].judge.tolerance
        enough = len(self._samples) >= ENOUGH
        self._seen = [sample for i, sample in enumerate(self._samples) if not enough or i % 3 != 2][:_SEARCHED]
        self._unseen = [sample for sample in self._samples if sample not in self._seen]
        errors = self._errors(self._plain, "Running the twin")
        self._seen.sort(key=lambda sample: errors[sample].severity, reverse=True)
        self._before = Point(*self._worst(errors), self._plain.size, None, self._plain)

    @cached_property
    def _search(self) -> Search:
        room = None if self._max_size is None else self._max_size - self._plain.size
        return Search(self._lifted, self._sites, self._bench, self._seen, room, self._progress)

    def fix(self) -> QuantFix:
        search, tolerance, failure = self._search, self._tolerance, ""
        before = after = replace(self._before, integers=search.probe.arithmetic.share({}))
        self._before = before
        if self._max_size is not None:
            after = self._point(search.furthest(self._max_size))
            if after.error.severity >= before.error.severity and not before.within(tolerance):
                failure = f"Nothing within {text.size(self._max_size)} lowers the error, which is {before.error}."
        elif not before.within(tolerance):
            bound = tolerance * _MARGIN
            for _ in range(_ATTEMPTS):
                point = self._point(search.within(bound))
                after = min(point, after, key=lambda each: (not each.within(tolerance), _worse(each).severity))
                if after.within(tolerance) or not point.seen.within(bound):
                    break
                bound = (
                    point.seen.error * min(max(tolerance / max(point.error.severity[2], tolerance), 0.6), 0.95) * 0.95
                )
            if not after.within(tolerance):
                reached = (
                    f"{_worse(after)}, with {text.count(len(after.changes), 'change')} and {text.size(after.size)}"
                )
                failure = f"The best that was reached is {reached} (tolerance {text.error(tolerance)})."
        invalid, remarks = objections(self._twin, load(after.draft.skeleton()))
        warnings = *doubts(self._model, self._samples), *self._warnings(), *remarks
        sizes = self._max_size, Draft.whole(self._model).size, len(self._seen), len(self._unseen)
        return QuantFix(before, after, tolerance, *sizes, invalid or failure, warnings)

    def curve(self, chosen: Point) -> tuple[Point, ...]:
        """Points at even steps of predicted error, from the twin to the end of the path."""
        path = self._search.path
        first, last = path.harm(()), path.harm(path.steps[: path.reach(0)])
        ratio = max(last / first, 1e-4) if first else 1.0
        counts = {path.reach(first * ratio ** (step / _POINTS)) for step in range(1, _POINTS)} | {len(path.steps)}
        points = [self._point(path.steps[:count]) for count in sorted(counts - {0})]
        others = (
            each for each in points if each.changes != chosen.changes and each.size <= (self._max_size or each.size)
        )
        return tuple(sorted((chosen, *others), key=lambda point: point.error.severity, reverse=True))

    def timed(self, fix: QuantFix) -> QuantFix:
        """Two models take turns, so that a busy spell slows both."""
        before, after = self._latencies([fix.before, fix.after])
        curve = tuple(after if each is fix.after else self._latencies([each])[0] for each in fix.curve)
        return replace(fix, before=before, after=after, curve=curve)

    def _latencies(self, points: Sequence[Point]) -> list[Point]:
        sessions, feeds = [point.draft.session() for point in points], self._bench.feeds(self._samples[0])
        rounds: list[list[float]] = []
        while len(rounds) < 4 or (len(rounds) < 50 and sum(map(sum, rounds)) < _TIMING * len(points) / 2):
            self._progress("Timing")
            rounds.append([])
            for session in sessions:
                start = time.perf_counter()
                session.run(self._lifted.results, feeds)
                rounds[-1].append(time.perf_counter() - start)
        medians = map(statistics.median, zip(*rounds[1:], strict=True))
        return [replace(point, latency=median) for point, median in zip(points, medians, strict=True)]

    def _point(self, steps: Collection[Option]) -> Point:
        if not steps:
            return self._before
        path, probe = self._search.path, self._search.probe
        draft, lowering = self._search.lowered(plan := path.plan(steps))
        changes = (explain(path.options, probe.calibration, option) for option in path.chosen(steps).values())
        return Point(
            *self._worst(self._errors(draft, "Verifying")),
            draft.size,
            probe.arithmetic.share(plan),
            draft,
            tuple(sorted(changes, key=lambda change: -change.before)),
            tuple(departures(self._plain, draft, lowering.unfused)),
        )

    def _errors(self, draft: Draft, doing: str) -> dict[Sample, Difference]:
        session = draft.session()
        return {sample: self._bench.error(session, sample, doing) for sample in self._samples}

    def _worst(self, errors: Mapping[Sample, Difference]) -> tuple[Difference, Difference]:
        verifying, seen = ([errors[each] for each in some] for some in (self._unseen or self._seen, self._seen))
        return worst(verifying, self._tolerance), worst(seen, self._tolerance)

    def _warnings(self) -> Iterator[str]:
        if not self._unseen:
            yield (
                f"It was verified on the {text.count(len(self._seen), 'sample')} that the search used, so others may "
                f"do worse. Give {ENOUGH} or more with {text.control('--inputs')}, and a third are held back."
            )
        exact = self._search.probe.exact
        floor = self._seen[0].error({mine: exact[theirs] for mine, theirs in self._bench.outputs.items()})
        if not floor.within(self._tolerance / 2) and not floor.within(Precision.FP32.tolerance):
            random = ", or draws other random numbers" * bool(self._model.random_nodes)
            yield f"With all that can be mended in float, the twin is still {floor} off. It differs in more{random}."
        weights = dict.fromkeys(op.weight for op in self._lifted.ops if op.weight)
        if lost := [weight.name for weight in weights if not weight.source and weight.exact.size > 1]:
            yield f"{self._model.name} has no weights like {text.some(lost)}, so those stay as they are."
        inner = (node.op for graph in self._lifted.twin.graphs[1:] for node in graph.nodes if node.is_quantised)
        outer = (op.kind for op in self._lifted.ops if op.proto and op.quantised)
        if unknown := dict.fromkeys((*outer, *inner)):
            yield f"Some nodes are in a body, or in a form that cannot be mended: {text.some(unknown)}."


def _worse(point: Point) -> Difference:
    return worst([point.error, point.seen], 0)


def _check(model: Model, twin: Model) -> None:
    for each in (model, twin):
        each.require_weights()
    original, quantised = (sum(node.is_quantised for node in each.nodes.values()) for each in (model, twin))
    if original and original >= quantised:
        raise InputError(f"{model.name} is quantised itself. Give the float original first, and then its twin.")
    if not quantised:
        raise InputError(f"{twin.name} is not quantised. For a float16 model, use fix-fp16 on the original.")
    for mine, theirs in zip(model.graph.outputs, twin.graph.outputs, strict=False):
        if mine.dtype and theirs.dtype and mine.name == theirs.name and is_float(mine.dtype) > is_float(theirs.dtype):
            raise InputError(f"{twin.name} gives {theirs.name} as {theirs.dtype}. Quantise it with float outputs.")


def _precisions(twin: Model, outputs: Mapping[str, str]) -> dict[str, Precision]:
    """As in the verdict, an output that no quantised node feeds keeps the tolerance of its type."""
    coarse: set[str] = set()
    for node in twin.graph.nodes:
        inner = (each for body in node.bodies.values() for each in body.walk())
        if any(each.is_quantised for each in (node, *inner)) or (node.kind not in SHAPE_OPS and coarse & {*node.reads}):
            coarse.update(node.outputs)
    types = {each.name: Precision.of(each.dtype) if each.dtype else Precision.FP32 for each in twin.graph.outputs}
    return {mine: Precision.COARSE if theirs in coarse else types[theirs] for mine, theirs in outputs.items()}
