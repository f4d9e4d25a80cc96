"""From a mismatch of the stepped lanes to findings."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from onnxscope import text
from onnxscope.analysis import amplification, evidence, ranges, replay
from onnxscope.analysis.blame import Blame, Group, blame
from onnxscope.analysis.findings import Finding
from onnxscope.analysis.verdict.judge import Judge, judged_locally
from onnxscope.backends import Execution
from onnxscope.debugger import Stepper, StepRecord
from onnxscope.errors import NodeError
from onnxscope.lanes.flow import Task
from onnxscope.lanes.lane import Edit
from onnxscope.model import Node
from onnxscope.tensors import Difference, Precision, to_host

if TYPE_CHECKING:
    from onnxscope.analysis.report import Report

_EXPLAINED = 8
"""Each sentence reruns its node, and perhaps the model up to there. Further suspects get a plain one."""
_ROUNDING = 1 / 10
"""A local error under this share of its tolerance is rounding."""

Progress = Callable[[str], None]


def with_causes(report: Report, stepper: Stepper, judge: Judge, progress: Progress) -> Report:
    if report.confirmed:
        return _with_blame(report, stepper, blame(stepper, judge, report.output_error, progress), progress)
    wrong = [name for name, gap in report.outputs.items() if not gap.within(report.tolerance)]
    feeding, directly = _feeding(stepper, wrong), _feeding(stepper, wrong, _right_again(stepper))
    steps = sorted((node.worst for node in report.suspects if node.worst.node in feeding), key=_severity, reverse=True)
    steps = [step for step in steps if step.node in directly] or steps
    findings = list(explained(stepper, replay.harmful(stepper, judge, steps, progress), progress))
    if not steps or (any(gap.part for gap in report.outputs.values()) and report.tolerance <= Precision.FP32.tolerance):
        closer = dict.fromkeys(
            (*_wrong_in_part(stepper, progress), *(step.index for step in amplification.leads(stepper)))
        )
        more = [stepper.records[index] for index in closer if stepper.records[index].node in feeding][:_EXPLAINED]
        findings += filter(None, (evidence.loss(stepper, step) for step in more if not step.suspect))
    if findings:
        return replace(report, findings=tuple(findings))
    amplified = amplification.locate(stepper)
    return replace(report, amplified=amplified, outside_cause="" if amplified else _outside(report, stepper))


def explained(stepper: Stepper, steps: Sequence[StepRecord], progress: Progress) -> Iterator[Finding]:
    for rank, step in enumerate(steps):
        progress("Explaining the suspects")
        yield evidence.explain(stepper, step) if rank < _EXPLAINED else Finding.plain(step)


def _severity(step: StepRecord) -> tuple[bool, bool, float]:
    return (step.local or Difference()).severity


def _right_again(stepper: Stepper) -> set[str]:
    """The tensors that carry no error on, whatever came before them."""
    steps = (step for step in stepper.records if step.differences and not step.stack)
    named = ((step, *pair) for step in steps for pair in zip(step.node.outputs, step.differences, strict=True))
    return {name for step, name, gap in named if gap and gap.within(step.tolerance * _ROUNDING)}


def _feeding(stepper: Stepper, outputs: Iterable[str], apart: Collection[str] = ()) -> set[Node]:
    needed, found = set(outputs), set[Node]()
    for node in reversed(stepper.model.graph.nodes):
        if stepper.failure or not needed.isdisjoint(node.outputs):
            needed.update(name for name in node.reads if name not in apart)
            found.update([node], *(body.walk() for body in node.bodies.values()))
    return found


def _wrong_in_part(stepper: Stepper, progress: Progress) -> list[int]:
    """The steps whose local error is within tolerance, but not in every part. It takes one more pass of the source."""
    source, other = sorted(stepper.lanes, key=lambda name: stepper.lanes[name].can.reruns)
    steps = {step.node: step for step in stepper.records if step.local and step.local.unequal and not step.suspect}
    lane, found = stepper.lanes[source].fork((), stepper.lanes[source]), []

    def observe(task: Task, execution: Execution) -> None:
        progress("Looking at each node's parts")
        if (step := steps.get(task.node)) and not task.stack and (call := stepper.tasks(step.index)[other].call):
            inputs, given = ([to_host(lane.history.value(s)) for s in slots] for slots in (task.inputs, task.outputs))
            with suppress(NodeError):
                if any(gap.part for gap in judged_locally(step, inputs, to_host(list(call.run(inputs)[0])), given)):
                    found.append(step.index)

    if stepper.lanes[other].can.reruns:
        with suppress(NodeError):
            lane.results(observe)
    return found


def _with_blame(report: Report, stepper: Stepper, found: Blame, progress: Progress) -> Report:
    if found.inputs:
        return replace(report, outside_cause=_outside(report, stepper))
    steps = {node.worst.node: node.worst for node in report.nodes}

    def finding(group: Group, effect: Difference, rank: int) -> Finding | None:
        """None if it only rounds."""
        progress("Explaining the blame")
        step = steps[group[0]] if found.ranking else max((steps[node] for node in group), key=_severity)
        if not (step.suspect or found.ranking):
            if (
                (lost := evidence.loss(stepper, step))
                or not step.local
                or step.local.within(step.tolerance * _ROUNDING)
            ):
                return lost
            plain = evidence.explain(stepper, step)
            return replace(plain, cause=f"{plain.cause} That is within tolerance, but later nodes amplify it.")
        told = evidence.with_effect(stepper, step, effect) if rank < _EXPLAINED else Finding.plain(step)
        if others := text.some((node.name for node in group if node is not step.node), 5):
            together = (
                "These suspects are too many to try one by one: it fails" if group == found.untried else "It fails only"
            )
            return replace(told, cause=f"{told.cause} {together} together with {others}.")
        return told

    alone = [group[0] for group in found.groups if found.ranking and len(group) == 1]
    cut = {node: by for node in alone[:_EXPLAINED] if (by := ranges.cut_off_by(stepper, steps[node], alone))}
    groups = {group: effect for group, effect in found.groups.items() if group[0] not in cut}
    each = [(group, effect, finding(group, effect, rank)) for rank, (group, effect) in enumerate(groups.items())]
    findings = tuple(replace(told, nodes=group, effect=effect) for group, effect, told in each if told)
    if found.ranking:
        worst_few = f"{found.enough:,} of the {text.count(len(found.ranking), 'quantised node')}"
        how = "as model A has them" if any(node.is_quantised for node in stepper.model.graph.nodes) else "in float"
        advice = f"With the worst {worst_few} {how}, the outputs match."
        cleared = (
            f"{node.name} ranks high only as the range of {by.name} cuts off its input." for node, by in cut.items()
        )
        report = replace(report, ranking=found.ranking, notes=(advice, *cleared, *report.notes))
    amplified = amplification.locate(stepper) if found.spread or len(findings) < len(each) else None
    # The nodes after an overflow or a loss cannot hold its repaired result either, which is no second fault.
    lost = any(not steps[told.nodes[0]].suspect for told in findings)
    if amplified and (lost or any(amplified.nodes[0] in told.nodes for told in findings)):
        amplified = None
    return replace(report, findings=findings, amplified=amplified)


def _outside(report: Report, stepper: Stepper) -> str:
    """Names what no repair reaches. Of the kinds of cause, the likeliest comes first."""
    inputs = {name: stepper.difference(name, -1) for name in stepper.feeds.values if stepper.lanes["b"].has(name)}
    graph = stepper.model.graph
    passed = [name for name in graph.passed if not report.outputs[name].within(report.tolerance)]
    kinds = (
        [f"the edit of {edit.name}" for edit in stepper.edits if isinstance(edit, Edit) and edit.original is None],
        [f"output {name} is a constant that differs between the lanes" for name in passed if name in graph.constants],
        [f"input {name} does not fit float16" for name, gap in inputs.items() if gap.nonfinite],
        [f"output {name} is the model's own input, but not in lane B" for name in passed],
        [f"the edit of {edit.name}" for edit in stepper.edits],
        [f"input {name} is rounded to float16" for name, gap in inputs.items() if not gap.identical],
    )
    cause = next((f" The cause: {text.some(dict.fromkeys(causes))}." for causes in kinds if causes), "")
    return f"No node is at fault: the outputs mismatch with every node repaired.{cause}"
