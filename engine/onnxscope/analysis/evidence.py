"""Says why a node's local error is what it is, by the first cause of the table that fits."""

from collections.abc import Iterable

import numpy as np

from onnxscope import text
from onnxscope.analysis.causes import kernel, structure, table
from onnxscope.analysis.causes.case import Case, Words, only_a_rounds, unmatched_before
from onnxscope.analysis.checks import birth
from onnxscope.analysis.findings import Finding
from onnxscope.debugger import Stepper, StepRecord
from onnxscope.errors import NodeError
from onnxscope.tensors import Difference, Precision
from onnxscope.tensors.dtypes import round_to_half


def explain(stepper: Stepper, record: StepRecord) -> Finding:
    """For a step that has a local error, whether or not it is past tolerance."""
    return with_effect(stepper, record, None)


def with_effect(stepper: Stepper, record: StepRecord, effect: Difference | None) -> Finding:
    """`effect` is the outputs' error that the node causes by itself."""
    case = _case(stepper, record, effect)
    return _finding(stepper, record, case if isinstance(case, Words) else _diagnose(case))


def loss(stepper: Stepper, record: StepRecord) -> Finding | None:
    """For a node that as a whole only rounds: if it spoils a part of its result, or destroys information."""
    case = _case(stepper, record, None)
    if isinstance(case, Words) or not _elementwise(case):
        return None
    if case.gap.part or any(cause(case.rounding_second()) for cause in table.OF_LOSS):
        return _finding(stepper, record, _diagnose(case))
    return None


def _finding(stepper: Stepper, record: StepRecord, words: Words) -> Finding:
    where = f" (in {', '.join(record.place[: bool(record.frame)] + record.place[-1:] * bool(record.stack))})"
    # The last node of a stretch stands for all of it, and may do none of the harm itself.
    before = [] if record.stack else [node.name for node in unmatched_before(stepper, record.node)]
    listed = text.some(before, 2) if before[2:] else " and ".join(before)
    together = f", judged together with {listed}," * bool(before)
    cause = f"{record.node.name}{where * bool(record.place)}{together} {words.cause}{_nan_trail(stepper, record)}"
    if changes := [each for each in stepper.overrides if record.node in each.nodes]:
        cause = " ".join([cause, *map(str, changes)])
        if any(each.shaders or each.attributes for each in changes):
            words = words._replace(remedy="Undo that change, to judge the node as the model has it.")
    return Finding((record.node,), record.index, cause, words.remedy, wrong=words.wrong)


def _case(stepper: Stepper, record: StepRecord, effect: Difference | None) -> Case | Words:
    """Words, where the node cannot be run twice on the same inputs."""
    tasks = stepper.tasks(record.index)
    a, b = tasks.get("a"), tasks.get("b")
    if not (a and b):
        return Words("runs in only one lane, on a path that the other does not take.")
    if not b.call:
        return Words(f"disagrees on equal inputs (local error {record.local}), somewhere in its body.")
    within = (record.node, *(inner for body in record.node.bodies.values() for inner in body.walk()))
    if any(node.is_random for node in within) and (
        fixed := [name for name, lane in stepper.lanes.items() if not lane.can.reruns]
    ):
        cause = f"is random, and lane {fixed[-1].upper()} drew its own numbers."
        return Words(cause, "Turn the model's noise off, or make it an input.")
    try:
        return Case.of(stepper, record, a, b, effect)
    except NodeError as error:
        return Words(f"fails on A's inputs. {error}")


def _elementwise(case: Case) -> bool:
    return isinstance(case.expected, np.ndarray) and not case.gap.incomparable and case.gap.worst_at is not None


def _diagnose(case: Case) -> Words:
    def first(causes: Iterable[table.Cause], case: Case) -> Words | None:
        return next(filter(None, (cause(case) for cause in causes)), None)

    lane = case.stepper.lanes["b"]
    if words := first(table.OF_ANY_VALUE, case):
        return words
    if not _elementwise(case):
        return Words(f"disagrees on equal inputs: {case.gap}.{structure.described(case)}", kernel.where_to_look(case))
    stored, rounding = round_to_half if case.half else np.asarray, case.rounding_second()
    if case.record.precision is Precision.COARSE and lane.matching and lane.can.reruns and not case.gap.nonfinite:
        words = first(table.OF_QUANTISED, case)
    elif case.differ(stored(case.reweighted), stored(rounding.actual)):
        words = first(table.OF_LOSS if case.gap.within(case.record.tolerance) else (), case) or first(
            table.OF_KERNELS, case
        )
    elif words := first(table.OF_ROUNDING, rounding):
        words = words._replace(wrong="a" if only_a_rounds(case.stepper) else "b" if case.half else None)
    assert words
    return words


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
