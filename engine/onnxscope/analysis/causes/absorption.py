"""A large operand of a sum swallows the digits of a small one, which a later difference cannot bring back."""

import numpy as np

from onnxscope import text
from onnxscope.analysis import operands
from onnxscope.analysis.causes.case import Case, Words
from onnxscope.tensors import is_float
from onnxscope.tensors.difference import MASK_LEVEL

LARGE = 16
"""An offset is at least this large, and this many times the other operand."""
_LOST = 1e-2


def explain(case: Case) -> Words | None:
    if case.node.kind not in ("Add", "Sub") or not (case.record.precision.narrows and is_float(case.expected.dtype)):
        return None
    x, y = (np.abs(np.broadcast_to(each, case.expected.shape).astype(np.float64)) for each in case.a_inputs[:2])
    small, large = np.minimum(x, y), np.maximum(x, y)
    swamped = (large >= np.maximum(LARGE, LARGE * small)) & np.isfinite(case.actual) & (case.expected > MASK_LEVEL)
    lost = np.where(swamped, np.abs(case.actual.astype(np.float64) - case.expected), 0)
    if not lost.any() or (share := np.linalg.norm(lost) / (np.linalg.norm(small[swamped]) or np.inf)) < _LOST:
        return None
    index = operands.locate(lost, int(lost.argmax()))
    (a, b), victim = case.values(index), case.node.inputs[int(x[index] > y[index])]
    computed = f"{case.computation(case.a_inputs, index)}{operands.place(index)}"
    cause = (
        f"absorbs {victim} into a far larger operand, which leaves it off by {text.error(float(share))} in "
        f"{case.record.precision.title}: {computed} is {a}, and becomes {b}."
    )
    return Words(
        cause, f"Keep {case.node.name} in fp32, with the nodes up to where the offset is gone, or use a smaller one."
    )
