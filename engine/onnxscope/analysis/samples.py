"""How a comparison's outputs fare over many samples."""

import statistics
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace

import numpy as np

from onnxscope import text
from onnxscope.analysis.frames.watch import Watch
from onnxscope.analysis.nodes import by_node
from onnxscope.analysis.verdict import coverage
from onnxscope.analysis.verdict.judge import Judge
from onnxscope.analysis.verdict.meaning import class_axis
from onnxscope.analysis.verdict.scales import keeping
from onnxscope.debugger import Stepper
from onnxscope.errors import InputError
from onnxscope.inputs import Feeds
from onnxscope.lanes.opening import open_lane
from onnxscope.lanes.spec import CPU
from onnxscope.model import Model
from onnxscope.tensors import Difference, to_host
from onnxscope.tensors.difference import worst


@dataclass(frozen=True)
class Outcome:
    label: str
    error: Difference
    """Of the worst output."""
    matches: bool
    top1: Mapping[str, tuple[int, int]]
    """For each output of class scores: in how many rows both lanes pick the same class, and how many there are."""
    conclusive: bool = True

    @property
    def verdict(self) -> str:
        return "mismatch" if not self.matches else "match" if self.conclusive else "inconclusive"


@dataclass(frozen=True)
class Spread:
    outcomes: tuple[Outcome, ...]

    @property
    def worst(self) -> Outcome:
        return max(self.outcomes, key=lambda outcome: (not outcome.matches, outcome.conclusive, outcome.error.severity))

    @property
    def errors(self) -> dict[str, float]:
        """The lowest, median and highest error of the samples that have a number for one. Empty if none has."""
        gaps = (outcome.error for outcome in self.outcomes)
        found = [gap.error for gap in gaps if not (gap.nonfinite or gap.incomparable)]
        return {"min": min(found), "median": statistics.median(found), "max": max(found)} if found else {}

    @property
    def top1(self) -> dict[str, tuple[int, int]]:
        agreeing, rows = Counter[str](), Counter[str]()
        for outcome in self.outcomes:
            for name, (same, total) in outcome.top1.items():
                agreeing[name] += same
                rows[name] += total
        return {name: (agreeing[name], total) for name, total in rows.items()}

    @property
    def summary(self) -> str:
        failing = sum(not outcome.matches for outcome in self.outcomes)
        total, blank = len(self.outcomes), sum(outcome.verdict == "inconclusive" for outcome in self.outcomes)
        words = [f"{failing:,} of {total:,} samples mismatch."] if failing else []
        if blank:
            others = "" if failing or blank == total else "; the others match"
            words.append(f"{blank:,} of {total:,} samples could not be checked{others}.")
        words = words or [f"All {total:,} samples match."]
        measures = [", ".join(f"{name} {text.error(error)}" for name, error in self.errors.items())]
        if broken := sum(bool(outcome.error.nonfinite or outcome.error.incomparable) for outcome in self.outcomes):
            measures.append(f"NaN, inf or no result in {broken:,}")
        words.append(f"Output error: {'; '.join(filter(None, measures))}.")
        for name, (same, rows) in list(self.top1.items())[:2]:
            words.append(f"Top-1 of {name} agrees in {same:,} of {rows:,} ({same * 1000 // rows / 10:g}%).")
        return " ".join([*words, f"This report is on the worst, {self.worst.label}."])


def survey(
    samples: Iterable[tuple[str, Callable[[], Stepper]]], progress: Callable[[str], None] = lambda _: None
) -> Spread:
    """Opens, runs and closes one stepper at a time. `progress` is called after every step, and may raise to cancel."""
    outcomes = []
    for label, open_stepper in samples:
        with naming(label), closing(open_stepper()) as stepper:
            gaps = _outputs(stepper, label, progress)
            error = worst(gaps.values(), stepper.tolerance)
            conclusive = not coverage.measure(stepper, by_node(stepper.records)).gaps
            outcomes.append(Outcome(label, error, error.within(stepper.tolerance), dict(_top1(stepper)), conclusive))
    return Spread(tuple(outcomes))


def _outputs(stepper: Stepper, label: str, told: Callable[[str], None]) -> Mapping[str, Difference]:
    from onnxscope.analysis.deployed import verdict

    def progress(doing: str) -> None:
        told(f"{doing} on {label}")

    if (series := stepper.feeds.series) and series.count > 1:
        with closing(Watch(stepper, progress)) as watch:
            watch.run()
            return watch.outputs
    for _ in keeping(stepper, stepper.finish()):
        progress("Comparing")
    judge = Judge.of(stepper)
    return verdict.outputs(judge.gaps(stepper.lanes["b"].output_values()), verdict.wholes(stepper, judge, progress))


def unrolled(model: Model, feeds: Feeds) -> Iterator[Feeds]:
    """Each frame's, as those of a single run."""
    if not feeds.series or feeds.series.count == 1:
        yield replace(feeds, series=None)
        return
    lane = open_lane(model, feeds, CPU)
    with closing(lane.backend):
        lane.start()
        for frame in lane.frames.span:
            values = {name: lane.history.value(slot) for name, slot in lane.frames.fed[frame].items()}
            yield replace(feeds, values=values, series=None)
            while lane.pending and lane.frame == frame != lane.frames.span[-1]:
                lane.execute()
                lane.advance()


@contextmanager
def naming(label: str) -> Iterator[None]:
    """Says which sample an error is about."""
    try:
        yield
    except InputError as error:
        if label in str(error):
            raise
        raise InputError(f"Sample {label}: {error}") from error


def _top1(stepper: Stepper) -> Iterator[tuple[str, tuple[int, int]]]:
    for name, slot in stepper.lanes["a"].outputs.items():
        a = to_host(stepper.history.value(slot))
        if not isinstance(a, np.ndarray) or (axis := class_axis(stepper.model.graph, name, a)) is None:
            continue
        b = to_host(stepper.history.value(stepper.lanes["b"].outputs.get(name)))
        same = 0
        if isinstance(b, np.ndarray) and b.shape == a.shape:
            a, b = a.astype(np.float64), b.astype(np.float64)
            same = int(np.sum((a.argmax(axis) == b.argmax(axis)) & (np.isnan(a).any(axis) == np.isnan(b).any(axis))))
        yield name, (same, a.size // a.shape[axis])
