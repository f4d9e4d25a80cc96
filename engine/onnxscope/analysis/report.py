"""The conclusion of a comparison, which the terminal, JSON and the window all show."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cached_property, singledispatch
from typing import Literal

from onnxscope import text
from onnxscope.analysis.checks import birth, constant_warnings, saturation_warnings
from onnxscope.analysis.findings import Finding
from onnxscope.analysis.frames.outcome import Frame, first_bad
from onnxscope.analysis.frames.watch import Watch
from onnxscope.analysis.nodes import NodeReport, by_node
from onnxscope.analysis.samples import Spread
from onnxscope.analysis.verdict import coverage, meaning
from onnxscope.analysis.verdict.coverage import Coverage
from onnxscope.analysis.verdict.judge import Judge
from onnxscope.analysis.verdict.scales import keeping
from onnxscope.backends import Timing
from onnxscope.debugger import LaneName, Run, Stepper
from onnxscope.errors import InputError
from onnxscope.model import Node
from onnxscope.tensors import Difference, to_host
from onnxscope.tensors.difference import NOT_REACHED, worst


@dataclass(frozen=True)
class Report:
    model: str
    backends: Mapping[LaneName, str]
    devices: Mapping[LaneName, str]
    tolerance: float
    """The loosest. Each output has its own."""
    outputs: Mapping[str, Difference]
    nodes: list[NodeReport]
    """Every node that ran, in running order."""
    findings: tuple[Finding, ...] = ()
    """The blame, worst first."""
    amplified: Finding | None = None
    """Where the model amplifies rounding, if that is enough for a mismatch."""
    outside_cause: str = ""
    """What makes the outputs mismatch if no node has a part in it: an input that was rounded, or an edit."""
    harmless: tuple[Finding, ...] = ()
    """The suspects that are not to blame."""
    notes: tuple[str, ...] = ()
    confirmed: bool = True
    """False where a lane cannot run again: the blame is then only the suspects."""
    ranking: Mapping[Node, Difference] = field(default_factory=dict)
    """A twin's quantised nodes, each with the outputs' error that it causes alone. Worst first."""
    unmatched: tuple[Node, ...] = ()
    """The nodes of model A whose results lane B does not have."""
    samples: Spread | None = None
    """Where there are several: how each fares. The rest of the report is on the worst."""
    coverage: Coverage = Coverage()  # noqa: RUF009, as it is frozen
    meanings: Mapping[str, str] = field(default_factory=dict)
    """For each output whose kind is plain, what its error means for the task."""
    frames: tuple[Frame, ...] = ()
    """Of a series. The outputs and the blame are those of the first bad one."""
    texts: Mapping[LaneName, str] = field(default_factory=dict)
    """What a decoder writes in each lane, when that is fed its own tokens."""

    @property
    def first_bad_frame(self) -> int | None:
        return first_bad(self.frames)

    def among(self, samples: Spread) -> "Report":
        return replace(self, samples=samples, notes=(samples.summary, *self.notes))

    @property
    def verdict(self) -> Literal["match", "mismatch", "inconclusive"]:
        if not self.output_error.within(self.tolerance):
            return "mismatch"
        return "inconclusive" if self.coverage.gaps else "match"

    @property
    def changes_top1(self) -> bool:
        return any(words.startswith(meaning.CHANGED) for words in self.meanings.values())

    @property
    def output_error(self) -> Difference:
        return worst(self.outputs.values(), self.tolerance)

    @property
    def bound(self) -> float:
        """The worst output's tolerance."""
        return self.tolerance if self.output_error.tolerance is None else self.output_error.tolerance

    @property
    def blame(self) -> list[str]:
        """The names of the nodes at fault, worst first."""
        return [node.name for node in self.blamed]

    @property
    def blamed(self) -> list[Node]:
        return list(dict.fromkeys(node for finding in self.findings for node in finding.nodes))

    def total(self, lane: LaneName) -> Timing:
        runs = [step.a if lane == "a" else step.b for node in self.nodes for step in node.steps]
        return Timing.total([ran.execution.timing for ran in runs if ran])

    def placements(self, lane: LaneName) -> Counter[str]:
        return Counter(filter(None, [node.placement[lane] for node in self.nodes]))

    @property
    def suspects(self) -> list[NodeReport]:
        return [node for node in self.nodes if node.worst.suspect]

    @cached_property
    def fallbacks(self) -> list[NodeReport]:
        return [node for node in self.nodes if "fallback" in node.placement.values()]

    @property
    def summary(self) -> str:
        """The outputs' error, in a sentence."""
        late = self.frames[1:] and self.first_bad_frame is not None
        return f"In frame {self.first_bad_frame}, o{self._summary[1:]}" if late else self._summary

    @property
    def _summary(self) -> str:
        name, gap = next((name, gap) for name, gap in self.outputs.items() if gap is self.output_error)
        bound = text.error(self.bound)
        if self.verdict == "inconclusive":
            return " ".join(self.coverage.gaps)
        if self.verdict == "match":
            closeness = gap.closeness if gap.identical else f"{gap.closeness} (tolerance {bound})"
            changed = [f"{name}: {words}" for name, words in self.meanings.items() if words.startswith(meaning.CHANGED)]
            return f"The outputs are {closeness}{f', but in {changed[0]}' if changed else '.'}"
        if gap.incomparable:
            return f"Output {name} in B: {gap.incomparable}."
        if gap.nonfinite:
            return f"Output {name} has {text.count(gap.nonfinite, 'element')} where the lanes disagree on NaN or inf."
        if gap.exact:
            return f"Output {name} differs in {text.count(gap.unequal, 'element')}."
        if gap.part and gap.hides_a_part:
            return f"Output {name} is within {text.error(gap.error)} as a whole, but {gap.part.words}."
        return f"Output {name} is off by {gap} (tolerance {bound}){f': {gap.part.words}' if gap.part else ''}."

    @property
    def headline(self) -> str:
        """What to say after the verdict where there is room for one line."""
        if self.findings:
            more = f" {text.count(len(self.findings) - 1, 'more fault')} found." if self.findings[1:] else ""
            return self.findings[0].cause + more + ("" if self.confirmed else " Unconfirmed: a lane cannot rerun.")
        if self.amplified:
            return f"No node is at fault: the model amplifies rounding. {self.amplified.cause}"
        if self.outside_cause:
            return self.outside_cause
        if self.verdict == "inconclusive":
            return self.summary
        asides = [finding.cause for finding in self.harmless if not finding.nodes]
        if suspects := len(self.harmless) - len(asides):
            asides.append(f"{text.count(suspects, 'harmless suspect')}.")
        if self.fallbacks:
            asides.append(f"{text.count(len(self.fallbacks), 'node')} fell back to the CPU, unchecked.")
        return " ".join([self.summary, *asides])

    def __repr__(self) -> str:
        return f"<Report {self.verdict}: {self.headline}>"


def finish(stepper: Run, progress: Callable[[str], None] = lambda _: None) -> Report:
    """Runs to the end and concludes, in one pass however small the memory budget is."""
    if not (isinstance(stepper, Stepper) and stepper.feeds.series):
        for _ in keeping(stepper, stepper.finish()):
            progress("Comparing")
    return conclude(stepper, progress)


@singledispatch
def conclude(stepper: Run, progress: Callable[[str], None] = lambda _: None) -> Report:
    """For a run that has reached the end. `progress` is called between nodes, and may raise to cancel."""
    assert isinstance(stepper, Stepper), "a recording answers from its file"
    if "b" not in stepper.lanes:
        raise InputError("A comparison needs two lanes, but lane B is none.")
    if not stepper.feeds.series:
        return _of_last_frame(stepper, progress)
    with closing(Watch(stepper, progress)) as watch:
        watch.run()
        report = _of_last_frame(stepper.during(range(watch.chosen + 1)), progress)
        return _over_frames(replace(report, nodes=by_node(stepper.records)), stepper, watch)


def _over_frames(report: Report, stepper: Stepper, watch: Watch) -> Report:
    frames, last = watch.frames, watch.chosen

    def traced(finding: Finding) -> Finding:
        steps = (step for step in stepper.records if step.suspect and step.node in finding.nodes)
        if (born := next(steps, stepper.records[finding.step]).frame) >= last or not finding.nodes:
            return finding
        since = f"It begins in frame {born}, and the state carries it on to frame {last}."
        return replace(finding, cause=f"{finding.cause} {since}")

    if report.verdict != "mismatch":
        outputs = {name: worst([gap, watch.outputs[name]], 0.0) for name, gap in report.outputs.items()}
        report = replace(report, outputs=outputs)
        if report.verdict == "mismatch":
            cause = "The runtime is wrong only when one session runs frame after frame."
            report = replace(report, outside_cause=cause)
    elif frames[last].matches:  # as where a runtime fails only on a second run
        frames[last] = replace(frames[last], gap=report.output_error, matches=False)
    meanings = dict(report.meanings)
    if (series := stepper.feeds.series) and series.decoder and frames[1:]:
        meanings.pop(series.decoder.logits, None)
        if changed := [(number, frame.tokens) for number, frame in enumerate(frames) if not frame.agrees]:
            number, tokens = changed[0]
            how = " to ".join(repr(tokens[lane]) if lane in tokens else "NaN" for lane in stepper.lanes)
            meanings[series.decoder.logits] = f"{meaning.CHANGED} first in frame {number}, from {how}."
    findings = tuple(map(traced, report.findings))
    report = replace(report, frames=tuple(frames), texts=watch.texts(), findings=findings, meanings=meanings)
    return _told(report, report.harmless)


def _of_last_frame(stepper: Stepper, progress: Callable[[str], None]) -> Report:
    judge, nodes = Judge.of(stepper), by_node(stepper.records)
    actual = {name: to_host(value) for name, value in stepper.lanes["b"].output_values().items()}
    outputs = judge.gaps(actual)
    unmatched = tuple(n for n in stepper.model.graph.nodes if not (n.is_constant or stepper.lanes["b"].covers(n)))
    report = Report(
        stepper.model.name,
        {name: lane.name for name, lane in stepper.lanes.items()},
        {name: lane.description for name, lane in stepper.lanes.items()},
        stepper.tolerance,
        outputs,
        nodes,
        notes=(*_on_unmatched(stepper, unmatched), *stepper.notes, *constant_warnings(stepper), *_remarks(stepper)),
        confirmed=all(lane.can.reruns for lane in stepper.lanes.values()),
        unmatched=unmatched,
        coverage=coverage.measure(stepper, nodes),
    )

    def with_causes(report: Report) -> Report:
        if report.verdict != "mismatch":
            return report
        from onnxscope.analysis import culprits  # It brings in every cause, which a match need not wait for.

        return culprits.with_causes(report, stepper, judge, progress)

    if any(lane.deployment for lane in stepper.lanes.values()):
        from onnxscope.analysis.deployed.verdict import wholes, with_runtimes

        runs = wholes(stepper.during(stepper.lanes["a"].frames.span[-1:]), judge, progress)
        report = with_runtimes(report, stepper, runs, with_causes)
        if runs[0].name == "b" and runs[0].compared:  # What the user ships is what has a meaning.
            actual |= {name: value for name, value in runs[0].run().values.items() if name in actual}
    else:
        report = with_causes(report)
    described = (
        (name, meaning.describe(stepper.model.graph, name, expected, actual[name], report.outputs[name]))
        for name, expected in judge.expected.items()
        if name in actual and stepper.lanes["b"].gives(name)
    )
    unreached = sum(gap is NOT_REACHED for gap in report.outputs.values())
    compared = min(report.coverage.outputs_compared, len(report.outputs) - unreached)
    report = replace(report, coverage=replace(report.coverage, outputs_compared=compared))
    report = replace(report, meanings={name: words for name, words in described if words})
    amplified = report.amplified and report.amplified.sourced(stepper.records)
    findings = tuple(finding.sourced(stepper.records) for finding in report.findings)
    return _with_harmless(replace(report, findings=findings, amplified=amplified), stepper, progress)


def _with_harmless(report: Report, stepper: Stepper, progress: Callable[[str], None]) -> Report:
    harmless = report.harmless
    if all(finding.nodes for finding in (*report.findings, *harmless)):  # One on a whole runtime covers its suspects.
        blamed = set(report.blamed)
        steps = [node.worst for node in report.suspects if node.worst.node not in blamed]
        harmless = ()
        if steps:
            from onnxscope.analysis.culprits import explained

            harmless = tuple(replace(finding, remedy="") for finding in explained(stepper, steps, progress))
    return _told(report, harmless)


def _told(report: Report, harmless: tuple[Finding, ...]) -> Report:
    """Where the top-1 changes or too little was checked, no suspect is called harmless."""
    if not (report.changes_top1 or report.verdict == "inconclusive"):
        return replace(report, harmless=harmless)
    told = (f"{finding.cause} {finding.remedy}".strip() for finding in harmless[:3])
    return replace(report, harmless=(), notes=(*told, *report.notes))


def _on_unmatched(stepper: Stepper, unmatched: Sequence[Node]) -> list[str]:
    if all(node.static for node in unmatched):
        return [f"Not matched: only shape and constant arithmetic, in {text.count(len(unmatched), 'node')}."] * bool(
            unmatched
        )
    # As in the coverage, constants and shape arithmetic are not counted.
    names = [node.name for node in unmatched if not node.static]
    total = sum(not (node.static or node.is_constant) for node in stepper.model.graph.nodes)
    return [f"Not matched: {len(names):,} of {total:,} nodes, judged with the next that is: {text.some(names)}."]


def _remarks(stepper: Stepper) -> list[str]:
    remarks = [f"{record.node.name}: {record.note}" for record in stepper.records if record.note][:3]
    if stepper.failure and not any(stepper.failure in remark for remark in remarks):
        remarks.append(stepper.failure)
    summaries = (stepper.measurer.summary(slot).statistics for slot in stepper.lanes["a"].outputs.values())
    if any(statistics and 0 < statistics.nans < statistics.count for statistics in summaries):
        born = next((record for record in stepper.records if record.a and record.a.new_nan), None)
        remarks.append(f"Lane A's outputs hold NaN too. {birth(stepper, born, 'a') if born else ''}".strip())
    return remarks + saturation_warnings(stepper)
