"""Adds to a report what the lanes' runtimes do with the whole model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from onnxscope.analysis.causes.case import unmatched_before
from onnxscope.analysis.deployed.inquiry import Inquiry
from onnxscope.analysis.deployed.narrowing import Nodes
from onnxscope.analysis.deployed.whole import Whole
from onnxscope.analysis.report import Report
from onnxscope.analysis.verdict.judge import Judge
from onnxscope.debugger import Stepper
from onnxscope.model import Node
from onnxscope.tensors import Difference
from onnxscope.tensors.difference import worst

_CURED = 3
"""Each finding's cure takes a dozen small runs and a whole one."""


def wholes(stepper: Stepper, judge: Judge, progress: Callable[[str], None]) -> list[Whole]:
    """The lane under test comes first."""
    return [Whole(stepper, name, judge, progress) for name, lane in reversed(stepper.lanes.items()) if lane.deployment]


def outputs(stepwise: Mapping[str, Difference], runs: Sequence[Whole]) -> dict[str, Difference]:
    """For each output, the worse of its errors node by node and whole."""
    found = dict(stepwise)
    for whole in runs:
        found |= {name: worst([found.get(name, gap), gap], whole.tolerance()) for name, gap in whole.outputs().items()}
    return found


def with_runtimes(
    stepwise: Report, stepper: Stepper, runs: Sequence[Whole], with_causes: Callable[[Report], Report]
) -> Report:
    """`with_causes` finds the blame for a mismatch of the stepped lanes."""
    asked, gaps = list(map(Inquiry, runs)), outputs(stepwise.outputs, runs)
    declined = [gap for whole in runs for gap in whole.gaps() if not stepwise.coverage.gaps]
    stepwise = replace(
        stepwise,
        notes=(*(note for whole in runs for note in whole.notes()), *stepwise.notes),
        coverage=replace(stepwise.coverage, gaps=(*stepwise.coverage.gaps, *declined)),
    )
    report = replace(stepwise, outputs=gaps)
    if crashes := [finding for inquiry in asked for finding in inquiry.crashes()]:
        stepped = with_causes(stepwise)
        return replace(stepped, outputs=gaps, findings=(*crashes, *stepped.findings), confirmed=True)

    rounding = next(((each, finding) for each in runs if (finding := each.rounding(report.output_error))), None)
    if report.verdict != "mismatch":
        for whole in filter(Whole.hidden, runs):
            if findings := Inquiry(whole).search((), ())[0]:
                exact, tolerance = {**gaps, **whole.run(whole.exact).gaps}, whole.tolerance(whole.exact)
                return replace(report, outputs=exact, tolerance=tolerance, findings=(*findings,), confirmed=True)
        return replace(report, harmless=(rounding[1],)) if rounding else report
    if rounding and not report.output_error.nonfinite and rounding[0].only_rounds():
        return replace(report, findings=(rounding[1],), confirmed=True)

    report = replace(with_causes(stepwise), outputs=gaps)
    for inquiry in asked:
        report = _with_search(report, stepper, inquiry)
    if report.findings or report.outside_cause:
        return report
    last_resorts = [rounding[1]] if rounding else [] if report.amplified else map(Inquiry.unexplained, asked)
    return replace(report, findings=tuple(filter(None, last_resorts)))


def _with_search(report: Report, stepper: Stepper, inquiry: Inquiry) -> Report:
    if report.confirmed:
        cured = map(inquiry.cured, report.findings[:_CURED])
        found, amplified, _ = inquiry.search(report.blamed, ())
        findings = (*cured, *report.findings[_CURED:], *found)
        return replace(report, findings=findings, amplified=report.amplified or (None if findings else amplified))
    # Where a lane cannot run again, its suspects are only hints.
    found, amplified, rest_right = inquiry.search((), [_stretch(stepper, node) for node in report.blamed])
    if not (found or (amplified and rest_right)):
        return report
    named = {node for finding in found for node in finding.nodes}
    left = () if rest_right else (each for each in report.findings if not _overlaps(each.nodes, named))
    findings = (*found, *left)
    return replace(report, findings=findings, amplified=None if found else amplified, confirmed=findings == (*found,))


def _stretch(stepper: Stepper, last: Node) -> Nodes:
    """A node, with those before it whose results a lane lacks."""
    nodes = {last, *unmatched_before(stepper, last)}
    return tuple(node for node in stepper.model.graph.nodes if node in nodes)


def _overlaps(nodes: Nodes, named: set[Node]) -> bool:
    within = (inner for node in nodes for body in node.bodies.values() for inner in body.walk())
    return not named.isdisjoint((*nodes, *within))
