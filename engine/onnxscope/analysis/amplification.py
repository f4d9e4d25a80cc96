"""Where a model turns rounding, which is no node's fault, into a mismatch."""

from typing import Any

import numpy as np

from onnxscope import text
from onnxscope.analysis import operands
from onnxscope.analysis.causes.absorption import LARGE
from onnxscope.analysis.findings import Finding
from onnxscope.debugger import Stepper, StepRecord
from onnxscope.lanes.history import Slot
from onnxscope.tensors import Difference, to_host
from onnxscope.tensors.difference import MASK_LEVEL

_STEEP = 10
"""A node that multiplies the error by less than this is only one of many."""
_LEADS = 12
_RANKINGS = {"ArgMax", "ArgMin", "TopK"}
_DECISIONS = _RANKINGS | operands.ROUNDINGS - {"Cast"} | {"Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"}


def locate(stepper: Stepper) -> Finding | None:
    """Follows the error back from the worst output, to the first decision that flips or else the steepest growth."""
    path = _trace(stepper)
    if not path:
        return None
    record = next((record for record in reversed(path) if _flips(record, stepper.tolerance)), None)
    if record:
        cause = f"{record.node.name} is flipped by a near tie: {_tie(stepper, record)}."
        remedy = "No precision is safe from a tie. Compare the tensors before this node, or try other inputs."
    else:
        record, doing = max(path, key=_gain), "amplifies rounding"
        remedy = f"Keep the nodes that feed {record.node.name} in a higher precision, or try real inputs."
        if _gain(record) < (False, _STEEP):
            record = next(
                (step for step in path if not step.incoming or step.incoming.within(stepper.tolerance)), record
            )
            doing = "is where rounding, which builds up over many nodes, passes the tolerance"
            remedy = (
                f"Allow for it with {text.control('--tolerance')}, or keep more of the model in a higher precision."
            )
        growth = f"the error is {record.incoming} in its inputs and {record.accumulated} in its result"
        cause = f"{record.node.name} {doing}: {growth}.{_cancellation(stepper, record)}"
    return Finding((record.node,), record.index, cause, remedy)


def _trace(stepper: Stepper) -> list[StepRecord]:
    """The steps along which the worst error travels, from an output backwards."""
    made: dict[Slot, tuple[StepRecord, Difference]] = {}
    for record in stepper.records:
        if record.differences and not record.node.is_constant:
            for slot, gap in zip(stepper.tasks(record.index)["a"].outputs, record.differences, strict=True):
                if slot and gap and not gap.identical:
                    made.setdefault(slot, (record, gap))
    tolerance, path = stepper.tolerance, list[StepRecord]()
    sources = [made[slot] for slot in stepper.lanes["a"].outputs.values() if slot in made]
    # Where the lanes part or B stops, the trail begins at what that node was given.
    if parted := next((record for record in stepper.records if record.note and record.a), None):
        sources = [made[slot] for slot in stepper.tasks(parted.index)["a"].inputs if slot in made] or sources
    while sources:
        record = max(sources, key=lambda source: (not source[1].within(tolerance), source[1].severity))[0]
        path.append(record)
        sources = [made[slot] for slot in stepper.tasks(record.index)["a"].inputs if slot in made]
    return path


def leads(stepper: Stepper) -> list[StepRecord]:
    """Steps that feed the outputs' error, and whose statistics show that they may have destroyed information."""

    def loses(record: StepRecord) -> bool:
        if not (record.precision.narrows and record.local and record.local.unequal and record.a):
            return False
        slots = [slot for slot in stepper.tasks(record.index)["a"].inputs if slot]
        sizes = [each.max_abs for slot in slots if (each := stepper.measurer.summary(slot).statistics)]
        flushed = any(slot.constant is not None and slot.constant.size == 1 for slot in slots) and 0 < min(sizes) < 6e-8
        offset = record.node.kind in ("Add", "Sub") and max(sizes, default=0) > 4 * LARGE * min(sizes, default=0) > 0
        counts = record.node.kind in ("Cast", "CumSum", "Range") and record.local.max_abs >= 1
        return flushed or counts or (offset and record.local.max_abs < -MASK_LEVEL / 1024)

    on_path = {record.index for record in _trace(stepper)}
    found = {record.node: record for record in reversed(stepper.records) if loses(record)}
    return sorted(found.values(), key=lambda record: (record.index not in on_path, record.index))[:_LEADS]


def _cancellation(stepper: Stepper, record: StepRecord) -> str:
    task = stepper.tasks(record.index)["a"]
    found = [stepper.measurer.summary(slot).statistics for slot in (*task.inputs, *task.outputs) if slot]
    if record.node.kind not in ("Add", "Sub") or len(sizes := [each.max_abs for each in found if each]) != 3:
        return ""
    if not 0 < _STEEP * sizes[2] < min(sizes[:2]):
        return ""
    return f" Its operands, of up to {text.number(max(sizes))}, cancel to at most {text.number(sizes[2])}."


def _flips(record: StepRecord, tolerance: float) -> bool:
    gap, incoming = record.accumulated, record.incoming
    if not (gap and incoming) or gap.incomparable or not gap.error or not incoming.within(tolerance):
        return False
    return gap.exact or record.node.kind in _DECISIONS - {"TopK"}


def _gain(record: StepRecord) -> tuple[bool, float]:
    gap, incoming = record.accumulated or Difference(), record.incoming or Difference()
    floor = max(incoming.error, record.precision.node_tolerance / 100)
    return bool(gap.nonfinite and not incoming.nonfinite), gap.error / floor


def _tie(stepper: Stepper, record: StepRecord) -> str:
    node, tasks = record.node, stepper.tasks(record.index)
    output = record.differences.index(record.accumulated)

    def values(slots: tuple[Slot | None, ...]) -> list[Any]:
        return [to_host(stepper.history.value(slot)) for slot in slots]

    a, b = values(tasks["a"].outputs)[output], values(tasks["b"].outputs)[output]
    a_inputs, b_inputs = (values(task.inputs[: len(node.inputs)]) for task in (tasks["a"], tasks["b"]))
    index = operands.locate(a, record.accumulated.worst_at if record.accumulated else None)
    at = operands.place(index).lstrip() or "here"
    if node.kind in _RANKINGS:
        scores = a_inputs[0]
        axis = node.attributes.get("axis", -1 if node.op == "TopK" else 0) % scores.ndim
        after = index[axis + 1 :] if a.ndim == scores.ndim else index[axis:]
        mine, theirs = (operands.element(scores, (*index[:axis], int(x[index]), *after), 7) for x in (a, b))
        return f"{at}, A picks {a[index]} and B picks {b[index]}, whose scores in A are {mine} and {theirs}"
    mine, theirs = (operands.formula(node, inputs, a, index, 8) or "the result" for inputs in (a_inputs, b_inputs))
    total = f" ({text.count(int(np.sum(a != b)), 'element')} in all)" if a.size > 1 else ""
    return (
        f"{at}, {mine} is {operands.element(a, index)} in A, but {theirs} is {operands.element(b, index)} in B{total}"
    )
