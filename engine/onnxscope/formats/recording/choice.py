"""Lists every tensor of a run, and chooses those that fit in a recording."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from onnxscope.analysis.report import Report
from onnxscope.debugger import LaneName, Stepper, StepRecord
from onnxscope.errors import InputError
from onnxscope.formats.recording.schema import View
from onnxscope.lanes.flow import Stack
from onnxscope.model import Graph
from onnxscope.tensors import Difference, Summary

_SMALL = 4096
"""Bytes. Shapes, axes and scalars explain much and cost nothing."""
_LARGEST = 2**31 - 2**16
"""A TensorProto holds no more."""


@dataclass(frozen=True, eq=False)
class Held:
    """What one name stands for in one run of one graph."""

    name: str
    stack: Stack
    since: int
    step: int
    """A step at which the name means this tensor; −1 is before the first."""
    frame: int
    weight: bool
    summaries: dict[LaneName, Summary]
    difference: Difference | None

    @property
    def sizes(self) -> list[int] | None:
        """Of each distinct value, in bytes. None for strings, sequences and maps, which have to be read first."""
        sizes = []
        for summary in self.summaries.values():
            if summary.dtype is None or summary.shape is None or summary.dtype == object:
                return None
            sizes.append(math.prod(summary.shape) * summary.dtype.itemsize)
        alike = len({summary.dtype for summary in self.summaries.values()}) == 1
        return sizes[:1] if alike and self.difference and self.difference.identical else sizes


def inventory(stepper: Stepper, progress: Callable[[str], None]) -> list[Held]:
    """In the order in which they come to be."""
    found = []
    for name, stack, since, step, weight, lanes in _names(stepper):
        progress("Listing the tensors")
        summaries = {}
        for lane in lanes:
            with suppress(InputError):
                summaries[lane] = stepper.summary(name, lane, step)
        if summaries:
            gap = stepper.difference(name, step) if len(summaries) == 2 else None
            frame = stepper.records[step].frame if step >= 0 else 0
            found.append(Held(name, stack, since, step, frame, weight, summaries, gap))
    return sorted(found, key=lambda held: held.since)


def choose(
    stepper: Stepper, report: Report | None, tensors: list[Held], limit: int, view: View | None = None
) -> tuple[set[Held], int]:
    """Those to keep, each in both lanes or in neither, and the bytes that remain for those of unknown size."""
    graph, records = stepper.model.graph, stepper.records
    named = [*report.findings, *filter(None, [report.amplified])] if report else []
    blamed = [finding.step for finding in named]
    group = {node for finding in named for node in finding.nodes}
    blamed += [node.worst.index for node in report.nodes if node.worst.node in group] if report else []
    suspects = [record.index for record in records if record.suspect]

    judged = report.first_bad_frame if report else None
    ends = [signature.name for signature in (*graph.inputs, *graph.outputs) if signature.name not in graph.weights]
    shown = records[-1].frame if judged is None and records else judged or 0
    wanted: dict[tuple[str, Stack, int], int] = {(name, (), shown): 0 for name in ends}

    def want(name: str, record: StepRecord | None, rank: int) -> None:
        """A weight is held in the first frame alone."""
        stack, frame = (record.stack, record.frame) if record else ((), 0)
        for depth in range(len(stack) + 1):
            key = name, stack[:depth], 0 if name in graph.constants else frame
            wanted[key] = min(wanted.get(key, rank), rank)

    if view:
        want(view.tensor, None if view.tensor_step is None else records[view.tensor_step], -1)
    selected = [view.step] if view and view.step is not None else []
    for rank, step in enumerate([*selected, *blamed, *suspects], 1):
        record = records[step]
        for name in (*record.node.outputs, *record.node.reads):
            want(name, record, rank)
    centre = next(iter([*blamed, *suspects]), 0)

    def urgency(held: Held) -> tuple[float, bool, bool, int]:
        rank = wanted.get((held.name, held.stack, held.frame), math.inf)
        return rank, sum(held.sizes or ()) > _SMALL, held.weight, abs(held.since - centre)

    chosen = set()
    for held in sorted(tensors, key=urgency):
        if (sizes := held.sizes) is not None and sum(sizes) <= limit and max(sizes) <= _LARGEST:
            chosen.add(held)
            limit -= sum(sizes)
    return chosen, limit


def _names(stepper: Stepper) -> Iterator[tuple[str, Stack, int, int, bool, list[LaneName]]]:
    def given(graph: Graph) -> dict[str, bool]:
        return dict.fromkeys((value.name for value in graph.inputs), False) | dict.fromkeys(graph.weights, True)

    for name, weight in given(stepper.model.graph).items():
        yield name, (), 0, -1, weight, list(stepper.lanes)
    entered: dict[Stack, int] = {}
    listed: set[Stack] = {()}
    frame = 0
    for record in stepper.records:
        stack, lanes = record.stack, list(record.lanes)
        if record.frame > frame:
            frame, entered, listed = record.frame, {}, {()}
            before, now = (stepper.lanes["a"].frames.fed[each] for each in (frame - 1, frame))
            for name in (name for name, slot in now.items() if slot is not before[name]):
                yield name, (), record.index + 1, record.index, False, list(stepper.lanes)
        for depth in range(len(stack)):
            entered.setdefault(stack[: depth + 1], record.index)
        # A body's names are read at a step of its own, where no deeper body can hide them.
        if stack not in listed:
            listed.add(stack)
            for name, weight in given(stack[-1].node.bodies[stack[-1].body]).items():
                yield name, stack, entered[stack], record.index, weight, lanes
        for name in filter(None, () if frame and record.node.is_constant and not stack else record.node.outputs):
            yield name, stack, record.index + 1, record.index, record.node.is_constant, lanes
