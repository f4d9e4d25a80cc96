"""Whole numbers, such as positions, go past where a float type can count."""

import numpy as np

from onnxscope import text
from onnxscope.analysis import operands
from onnxscope.analysis.causes.case import Case, Words
from onnxscope.tensors import Precision, is_float

EXACT = {Precision.FP16: ("float16", 2048), Precision.BF16: ("bfloat16", 256)}


def explain(case: Case) -> Words | None:
    a, b = case.expected, case.actual
    if case.record.precision not in EXACT or not is_float(a.dtype) or (a != np.round(a)).any():
        return None
    (name, limit), wrong = EXACT[case.record.precision], (a != b) & np.isfinite(b)
    if not (wrong & (np.abs(a) > limit)).any() or (case.node.kind != "Cast" and np.unique(a).size < 4):
        return None
    index = operands.locate(a, int(np.where(wrong, np.abs(b - a), 0).argmax()))
    mine, theirs = case.values(index)
    largest, changed = text.number(float(np.abs(a).max())), text.count(int(wrong.sum()), "element")
    cause = (
        f"makes whole numbers up to {largest}, but {name} counts exactly only up to {limit:,}: "
        f"{mine}{operands.place(index)} becomes {theirs}, and {changed} of {a.size:,} change."
    )
    return Words(cause, f"Keep {case.node.name} in fp32, with the nodes after it until the values are small again.")
