"""Says why a node's local error is what it is.

Three results on A's activations tell the causes apart: A's node with A's weights, A's node with B's weights, and B's
node. If the last two disagree the kernel is at fault; if the first two do, a weight; and otherwise only the rounding of
the result is left.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from onnxscope import text
from onnxscope.analysis import operands, outliers
from onnxscope.analysis.findings import Finding
from onnxscope.debugger import LaneName, Stepper, StepRecord
from onnxscope.errors import NodeError
from onnxscope.lanes.flow import Task
from onnxscope.tensors import Array, Difference, Precision, Value, difference, to_host
from onnxscope.tensors.dtypes import HALF_MAX, round_to_half

Words = tuple[str, str]
"""The cause, less the node's name, and the remedy."""


@dataclass(frozen=True)
class _Case:
    record: StepRecord
    a_inputs: list[Any]
    b_inputs: list[Any]
    constants: list[int]
    """The positions of the inputs that are weights or constants."""
    expected: Array
    actual: Array
    gap: Difference
    index: operands.Index

    def swapped(self) -> "_Case":
        """The sentences on rounding take A to be the precise lane."""
        return replace(self, a_inputs=self.b_inputs, b_inputs=self.a_inputs, expected=self.actual, actual=self.expected)

    def computation(self, inputs: list[Any]) -> str:
        return operands.formula(self.record.node, inputs, self.expected, self.index)

    def values(self) -> tuple[str, str]:
        """A's and B's, with as many digits as it takes to tell them apart."""
        for digits in (None, 7, 9):
            a, b = (operands.element(array, self.index, digits) for array in (self.expected, self.actual))
            if a != b:
                break
        return a, b


def explain(stepper: Stepper, record: StepRecord) -> Finding:
    """For a step that has a local error, whether or not it is past tolerance."""
    cause, remedy = _diagnose(stepper, record)
    where = f" (in {record.frames[-1]})" if record.frames else ""
    return Finding(
        (record.node,), record.index, f"{record.node.name}{where} {cause}{_nan_trail(stepper, record)}", remedy
    )


def _diagnose(stepper: Stepper, record: StepRecord) -> Words:
    tasks = stepper.tasks(record.index)
    a, b = tasks.get("a"), tasks.get("b")
    if not (a and b):
        return "runs in only one lane, on a path that the other does not take.", ""
    if not b.call:
        return f"disagrees on equal inputs (local error {record.local}), somewhere in its body.", ""
    if record.node.is_random and (fixed := [name for name, lane in stepper.lanes.items() if not lane.can.reruns]):
        return (
            f"is random, and lane {fixed[-1].upper()} drew its own numbers.",
            "Turn the model's noise off, or make it an input.",
        )
    for_a, for_b = stepper.measurer.local_inputs(a, b)
    try:
        expected, actual = to_host(list(stepper.measurer.expected(a, for_a))), to_host(list(b.call.run(for_b)[0]))
        call, weights = (b.call, for_a) if _only_a_rounds(stepper) else (a.call, for_b)
        reweighted = to_host(list(call.run(weights)[0])) if call else expected
    except NodeError as error:
        return f"fails on A's inputs. {error}", ""
    gaps = list(map(difference, expected, actual))
    output = max(range(len(gaps)), key=lambda i: (not gaps[i].within(record.tolerance), gaps[i].severity))
    gap = gaps[output]
    kernel = _where_to_look(stepper, record)
    if record.suspect and gap.within(record.tolerance) and (words := _input(stepper, a, for_a)):
        return words
    if record.suspect and gap.within(record.tolerance) and not stepper.lanes["b"].can.deterministic:
        return f"had a local error of {record.local}, but has {gap} when it runs again on the same inputs.", kernel
    if gap.incomparable or gap.worst_at is None or not isinstance(expected[output], np.ndarray):
        return f"disagrees on equal inputs: {gap}.", kernel

    own = len(record.node.inputs)
    constants = [i for i, slot in enumerate(a.inputs[:own]) if slot and slot.constant is not None]
    index = operands.locate(expected[output], gap.worst_at)
    case = _Case(
        record, to_host(for_a[:own]), to_host(for_b[:own]), constants, expected[output], actual[output], gap, index
    )
    if (
        record.precision is Precision.COARSE
        and stepper.matching
        and stepper.lanes["b"].can.reruns
        and not gap.nonfinite
    ):
        named = zip((*record.node.inputs, *stepper.matching.context[record.node]), for_a, a.inputs, strict=True)
        activations = {name: to_host(value) for name, value, slot in named if slot and slot.constant is None}
        return outliers.explain(record.node, activations, gap)
    half = Precision.FP16 in (record.precision, stepper.precision) and not record.node.sizing
    stored = round_to_half if half else np.asarray
    # An error within tolerance is explained too, by whichever cause accounts for most of it.
    bound = min(record.tolerance, gap.error / 2) if gap.within(record.tolerance) else record.tolerance
    rounding = case.swapped() if _only_a_rounds(stepper) else case
    if not difference(stored(reweighted[output]), stored(rounding.actual)).within(bound):
        return _kernel(case), kernel
    if constants and not difference(rounding.expected, reweighted[output]).within(bound):
        return _constant(rounding, half)
    return _result(rounding)


def _only_a_rounds(stepper: Stepper) -> bool:
    a, b = stepper.lanes["a"], stepper.lanes["b"]
    return not b.matching and (a.backend.precision, b.backend.precision) == (Precision.FP16, Precision.FP32)


def _where_to_look(stepper: Stepper, record: StepRecord) -> str:
    lane = stepper.lanes["b"]
    if stepper.feeds.generated and not all(each.can.any_inputs for each in stepper.lanes.values()):
        return "The inputs were generated. Unless the dump was made from them, first give its own with --inputs."
    if not lane.matching:
        return f"Check the {record.node.op} kernel of {lane.name}."
    producers = filter(None, map(stepper.model.graph.producers.get, record.node.inputs))
    hidden = [str(node) for node in producers if not lane.covers(node) and not node.static]
    before = f", and the unmatched nodes before it, from {text.some(hidden, 2)} back" if hidden else ""
    return f"Check how {'model B' if lane.can.reruns else lane.name} computes this {record.node.op}{before}."


def _input(stepper: Stepper, task: Task, rounded: list[Value]) -> Words | None:
    """A twin in half precision rounds the model's input at the node that reads it."""
    for name, slot, theirs in zip(task.node.inputs, task.inputs, rounded, strict=False):
        mine = to_host(stepper.history.value(slot))
        if isinstance(mine, np.ndarray) and not (gap := difference(mine, theirs)).identical:
            at = operands.locate(mine, gap.worst_at)
            before, after = (operands.element(to_host(value), at, 7) for value in (mine, theirs))
            remedy = f"Rescale {name}, or keep it and {task.node.name} in fp32."
            return f"reads {name}, whose {before}{operands.place(at)} is {after} in float16.", remedy
    return None


def _kernel(case: _Case) -> str:
    a, b = case.values()
    computed = case.computation(case.b_inputs) or "the result"
    size = text.count(case.gap.nonfinite, "NaN or inf element") if case.gap.nonfinite else f"local error {case.gap}"
    return f"disagrees on equal inputs ({size}): {computed}{operands.place(case.index)} is {a} in A and {b} in B."


def _constant(case: _Case, half: bool) -> Words:
    candidates = [(difference(case.a_inputs[i], case.b_inputs[i]), i) for i in case.constants]
    gap, position = max(candidates, key=lambda pair: pair[0].severity)
    name, mine, theirs = case.record.node.inputs[position], case.a_inputs[position], case.b_inputs[position]
    at = operands.locate(mine, gap.worst_at)
    before, after = operands.element(mine, at), operands.element(theirs, at)
    a, b = case.values()
    outcome = f"{case.computation(case.b_inputs) or 'the result'}{operands.place(case.index)} is {b}, not {a}"
    if not half or not difference(round_to_half(mine), theirs).identical:
        return f"uses {name}, which differs between the lanes (by {gap}), so {outcome}.", ""
    keep = f"keep {case.record.node.name} in fp32"
    if gap.nonfinite:
        cause = f"uses the constant {name}, whose {before} does not fit float16 and becomes {after}, so {outcome}."
        # One huge value stands for infinity, as in a mask, and any large one will do. Several are real weights.
        if np.unique(np.abs(mine[np.abs(mine) > HALF_MAX])).size > 1:
            return cause, f"Rescale {name}, or {keep}."
        return cause, f"Clamp {name} to a value that fits, such as {'-' if mine[at] < 0 else ''}1e4, or {keep}."
    if mine[at] and not theirs[at]:
        cause = f"uses the constant {name}, whose {before} is flushed to zero in float16, so {outcome}."
        return cause, f"Raise {name} to at least 6.1e-5, the smallest normal float16, or {keep}."
    before, after = operands.element(mine, at, 7), operands.element(theirs, at, 7)
    tie = "on a near tie " if case.gap.exact else ""
    return f"uses the constant {name}, whose {before} is {after} in float16, so {tie}{outcome}.", f"K{keep[1:]}."


def _result(case: _Case) -> Words:
    node, (a, b), at = case.record.node, case.values(), operands.place(case.index)
    computed = case.computation(case.a_inputs)
    subject = (
        f"{computed}{at} is {a}" if computed else f"{operands.largest(node, case.a_inputs)}, and the result{at} is {a}"
    )
    remedy = f"Keep {node.name} in fp32, with the nodes after it until the values fit again, or rescale its input."
    if case.gap.nonfinite:
        count = text.count(case.gap.nonfinite, "element")
        return f"overflows float16 in {count}: {subject}, past the largest float16, {text.number(HALF_MAX)}.", remedy
    if case.gap.within(case.record.tolerance):
        return f"only rounds its result (local error {case.gap}): {a} becomes {b}{at}.", f"Keep {node.name} in fp32."
    fate = "is flushed to zero" if not case.actual[case.index] else f"keeps too few digits and becomes {b}"
    return f"underflows float16 (local error {case.gap}): {subject}, which {fate}.", remedy


def _nan_trail(stepper: Stepper, record: StepRecord) -> str:
    """Where what this step made turns into the first NaN that lane A does not have."""
    if record.b is None or record.b.new_nan:
        return ""
    tainted = set(stepper.tasks(record.index)["b"].outputs)
    for later in stepper.records[record.index + 1 :]:
        task = stepper.tasks(later.index).get("b")
        if task and later.b and tainted.intersection(filter(None, task.inputs)):
            if later.b.new_nan and not (later.a and later.a.new_nan):
                return f" {birth(stepper, later, 'b')}"
            tainted.update(task.outputs)
    return ""


def birth(stepper: Stepper, record: StepRecord, lane: LaneName) -> str:
    """A sentence on a step at which a NaN first appears."""
    task = stepper.tasks(record.index)[lane]
    inputs = [to_host(stepper.history.value(slot)) for slot in task.inputs[: len(task.node.inputs)]]
    for slot in filter(None, task.outputs):
        statistics = stepper.measurer.summary(slot).statistics
        if statistics and statistics.nans:
            result = to_host(stepper.history.value(slot))
            index = operands.locate(result, int(np.isnan(result).argmax()))
            if computed := operands.formula(record.node, inputs, result, index):
                return f"The NaN is born at {record.node.name}, from {computed}."
    return f"The NaN is born at {record.node.name}."
