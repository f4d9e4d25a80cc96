"""Lists every tensor of a run, and chooses those that fit in a recording."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from onnxscope.analysis.report import Report
from onnxscope.debugger import LaneName, Stepper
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
            found.append(Held(name, stack, since, step, weight, summaries, gap))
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

    ends = (signature.name for signature in (*graph.inputs, *graph.outputs))
    wanted: dict[tuple[str, Stack], int] = {(name, ()): 0 for name in ends if name not in graph.weights}
    if view:
        stack = () if view.tensor_step is None else records[view.tensor_step].stack
        wanted |= {(view.tensor, stack[:depth]): -1 for depth in range(len(stack) + 1)}
    selected = [view.step] if view and view.step is not None else []
    for rank, step in enumerate([*selected, *blamed, *suspects], 1):
        record = records[step]
        for name in (*record.node.outputs, *record.node.reads):
            for depth in range(len(record.stack) + 1):
                wanted.setdefault((name, record.stack[:depth]), rank)
    centre = next(iter([*blamed, *suspects]), 0)

    def urgency(held: Held) -> tuple[float, bool, bool, int]:
        rank = wanted.get((held.name, held.stack), math.inf)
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
    for record in stepper.records:
        stack, lanes = record.stack, list(record.lanes)
        for depth in range(len(stack)):
            entered.setdefault(stack[: depth + 1], record.index)
        # A body's names are read at a step of its own, where no deeper body can hide them.
        if stack not in listed:
            listed.add(stack)
            for name, weight in given(stack[-1].node.bodies[stack[-1].body]).items():
                yield name, stack, entered[stack], record.index, weight, lanes
        for name in filter(None, record.node.outputs):
            yield name, stack, record.index + 1, record.index, record.node.is_constant, lanes
