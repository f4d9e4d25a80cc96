"""The conclusion of a comparison, which the terminal, JSON and the window all show."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, singledispatch
from typing import Literal

from onnxscope import text
from onnxscope.analysis import amplification, evidence
from onnxscope.analysis.blame import Group, blame
from onnxscope.analysis.checks import constant_warnings
from onnxscope.analysis.findings import Finding
from onnxscope.analysis.nodes import NodeReport, by_node
from onnxscope.analysis.samples import Spread
from onnxscope.backends import Timing
from onnxscope.debugger import LaneName, Run, Stepper, StepRecord
from onnxscope.errors import InputError
from onnxscope.model import Node
from onnxscope.tensors import Difference
from onnxscope.tensors.difference import worst

_EXPLAINED = 8
"""Each sentence reruns its node, and perhaps the model up to there. Further suspects get a plain one."""
_ROUNDING = 1 / 10
"""A local error under this share of its tolerance is rounding."""


@dataclass(frozen=True)
class Report:
    model: str
    backends: Mapping[LaneName, str]
    devices: Mapping[LaneName, str]
    tolerance: float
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

    def among(self, samples: Spread) -> "Report":
        return replace(self, samples=samples, notes=(samples.summary, *self.notes))

    @property
    def verdict(self) -> Literal["match", "mismatch"]:
        return "match" if self.output_error.within(self.tolerance) else "mismatch"

    @property
    def output_error(self) -> Difference:
        return worst(self.outputs.values(), self.tolerance)

    @property
    def blame(self) -> list[str]:
        """The names of the nodes at fault, worst first."""
        return [node.name for node in self.blamed]

    @property
    def blamed(self) -> list[Node]:
        return [node for finding in self.findings for node in finding.nodes]

    def total(self, lane: LaneName) -> Timing:
        return sum(filter(None, (node.timing(lane) for node in self.nodes)), Timing())

    def placements(self, lane: LaneName) -> Counter[str]:
        return Counter(filter(None, (node.placement[lane] for node in self.nodes)))

    @property
    def suspects(self) -> list[NodeReport]:
        return [node for node in self.nodes if node.suspect]

    @cached_property
    def fallbacks(self) -> list[NodeReport]:
        return [node for node in self.nodes if "fallback" in node.placement.values()]

    @property
    def summary(self) -> str:
        """The outputs' error, in a sentence."""
        name, gap = next((name, gap) for name, gap in self.outputs.items() if gap is self.output_error)
        bound = text.error(self.tolerance)
        if self.verdict == "match":
            closeness = "identical" if gap.identical else f"within {text.error(gap.error)} (tolerance {bound})"
            missing = [name for node in self.unmatched for name in node.outputs if name in self.outputs]
            caveat = f", but {text.some(missing)} is not lane B's own" if missing else ""
            return f"The outputs are {closeness}{caveat}."
        if gap.incomparable:
            return f"Output {name} in B: {gap.incomparable}."
        if gap.nonfinite:
            return f"Output {name} has {text.count(gap.nonfinite, 'element')} where the lanes disagree on NaN or inf."
        if gap.exact:
            return f"Output {name} differs in {text.count(gap.unequal, 'element')}."
        return f"Output {name} is off by {gap} (tolerance {bound})."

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
        asides = [finding.cause for finding in self.harmless if not finding.nodes]
        if suspects := len(self.harmless) - len(asides):
            asides.append(f"{text.count(suspects, 'harmless suspect')}.")
        if self.fallbacks:
            asides.append(f"{text.count(len(self.fallbacks), 'node')} fell back to the CPU, unchecked.")
        return " ".join([self.summary, *asides])

    def __repr__(self) -> str:
        return f"<Report {self.verdict}: {self.headline}>"


@singledispatch
def conclude(stepper: Run, progress: Callable[[str], None] = lambda _: None) -> Report:
    """For a run that has reached the end. `progress` is called between nodes, and may raise to cancel."""
    assert isinstance(stepper, Stepper), "a recording answers from its file"
    if "b" not in stepper.lanes:
        raise InputError("A comparison needs two lanes, but lane B is none.")
    report = Report(
        stepper.model.name,
        {name: lane.name for name, lane in stepper.lanes.items()},
        {name: lane.description for name, lane in stepper.lanes.items()},
        stepper.tolerance,
        stepper.output_differences(),
        by_node(stepper.records),
        notes=(*stepper.notes, *constant_warnings(stepper), *_remarks(stepper)),
        confirmed=all(lane.can.reruns for lane in stepper.lanes.values()),
    )
    if stepper.matching:
        report = _with_matching(report, stepper)
    if any(lane.deployment for lane in stepper.lanes.values()):
        from onnxscope.analysis.deployed.verdict import with_runtimes

        report = with_runtimes(report, stepper, partial(_with_causes, stepper=stepper, progress=progress), progress)
    else:
        report = _with_causes(report, stepper, progress)
    if any(not finding.nodes for finding in (*report.findings, *report.harmless)):
        return report  # What is said of the runtime as a whole covers its suspects.
    blamed = set(report.blamed)
    steps = [node.worst for node in report.suspects if node.worst.node not in blamed]
    harmless = (replace(finding, remedy="") for finding in _explained(stepper, steps, progress))
    return replace(report, harmless=(*report.harmless, *harmless))


def _with_causes(report: Report, stepper: Stepper, progress: Callable[[str], None]) -> Report:
    if report.verdict == "match":
        return report
    return (_with_blame if report.confirmed else _with_suspects)(report, stepper, progress)


def _with_matching(report: Report, stepper: Stepper) -> Report:
    lane, notes = stepper.lanes["b"], []
    nodes = [node for node in stepper.model.graph.nodes if not node.is_constant]
    unmatched = tuple(node for node in nodes if not lane.covers(node))
    if unmatched and all(node.static for node in unmatched):
        notes.append(f"Not matched: only shape and constant arithmetic, in {text.count(len(unmatched), 'node')}.")
    elif unmatched:
        names = text.some(node.name for node in sorted(unmatched, key=lambda node: node.static))
        notes.append(f"Not matched: {len(unmatched):,} of {len(nodes):,} nodes, judged with the next that is: {names}.")
    if missing := [name for name in report.outputs if not lane.has(name)]:
        notes.append(f"Lane B lacks the output {text.some(missing)}, so A's nodes computed it from B's last tensors.")
    return replace(report, unmatched=unmatched, notes=(*notes, *report.notes))


def _with_suspects(report: Report, stepper: Stepper, progress: Callable[[str], None]) -> Report:
    steps = sorted((node.worst for node in report.suspects), key=_severity, reverse=True)
    findings = tuple(_explained(stepper, steps, progress))
    return replace(report, findings=findings, amplified=None if findings else amplification.locate(stepper))


def _explained(stepper: Stepper, steps: Sequence[StepRecord], progress: Callable[[str], None]) -> Iterator[Finding]:
    for rank, step in enumerate(steps):
        progress("Explaining the suspects")
        yield evidence.explain(stepper, step) if rank < _EXPLAINED else Finding.plain(step)


def _severity(step: StepRecord) -> tuple[bool, bool, float]:
    return (step.local or Difference()).severity


def _with_blame(report: Report, stepper: Stepper, progress: Callable[[str], None]) -> Report:
    found = blame(stepper, progress)
    if found.inputs:
        return replace(report, outside_cause=_inputs_differ(stepper))
    steps = {node.worst.node: node.worst for node in report.nodes}

    def only_rounds(group: Group) -> bool:
        step = steps[group[0]]
        return not (step.suspect or found.ranking) and (
            step.local is None or step.local.within(step.tolerance * _ROUNDING)
        )

    findings = []
    for group, effect in found.groups.items():
        if only_rounds(group):
            continue
        progress("Explaining the blame")
        step = steps[group[0]] if found.ranking else max((steps[node] for node in group), key=_severity)
        finding = evidence.explain(stepper, step)
        if others := [node.name for node in group if node is not step.node]:
            finding = replace(finding, cause=f"{finding.cause} It fails only together with {text.some(others, 5)}.")
        elif not (step.suspect or found.ranking):
            finding = replace(finding, cause=f"{finding.cause} That is within tolerance, but later nodes amplify it.")
        findings.append(replace(finding, nodes=group, effect=effect))
    amplifies = found.spread or any(map(only_rounds, found.groups))
    if found.ranking:
        worst_few = f"{found.enough:,} of the {text.count(len(found.ranking), 'quantised node')}"
        advice = f"With the worst {worst_few} in float, the outputs match."
        report = replace(report, ranking=found.ranking, notes=(advice, *report.notes))
    amplified = amplification.locate(stepper) if amplifies else None
    # The nodes after an overflow cannot hold its repaired result either, which is no second fault.
    if amplified and any(amplified.nodes[0] in finding.nodes for finding in findings):
        amplified = None
    return replace(report, findings=tuple(findings), amplified=amplified)


def _inputs_differ(stepper: Stepper) -> str:
    """Names what no repair reaches. Of the kinds of cause, the likeliest comes first."""
    outputs = stepper.lanes["a"].outputs
    inputs = {name: stepper.difference(name, -1) for name in stepper.feeds.values}
    kinds = (
        [f"the edit of {edit.name}" for edit in stepper.edits if edit.original is None],
        [
            f"output {name} is a constant that differs between the lanes"
            for name, gap in stepper.output_differences().items()
            if outputs[name].constant is not None and not gap.within(stepper.tolerance)
        ],
        [f"input {name} does not fit float16" for name, gap in inputs.items() if gap.nonfinite],
        [f"the edit of {edit.name}" for edit in stepper.edits],
        [f"input {name} is rounded to float16" for name, gap in inputs.items() if not gap.identical],
    )
    cause = next((f" The cause: {text.some(dict.fromkeys(causes))}." for causes in kinds if causes), "")
    return f"No node is at fault: the outputs mismatch with every node repaired.{cause}"


def _remarks(stepper: Stepper) -> list[str]:
    remarks = [f"{record.node.name}: {record.note}" for record in stepper.records if record.note][:3]
    if stepper.failure and not any(stepper.failure in remark for remark in remarks):
        remarks.append(stepper.failure)
    summaries = (stepper.measurer.summary(slot).statistics for slot in stepper.lanes["a"].outputs.values())
    if any(statistics and statistics.nans for statistics in summaries):
        born = next((record for record in stepper.records if record.a and record.a.new_nan), None)
        remarks.append(f"Lane A's outputs hold NaN too. {evidence.birth(stepper, born, 'a') if born else ''}".strip())
    return remarks
