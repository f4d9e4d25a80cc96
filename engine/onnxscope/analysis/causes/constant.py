"""A weight or a constant differs between the lanes, or does not survive float16."""

import numpy as np

from onnxscope.analysis import operands
from onnxscope.analysis.causes.case import Case, Words
from onnxscope.tensors import difference
from onnxscope.tensors.dtypes import HALF_MAX, round_to_half


def explain(case: Case) -> Words | None:
    if not (case.constants and case.differ(case.expected, case.reweighted)):
        return None
    candidates = [(difference(case.a_inputs[i], case.b_inputs[i]), i) for i in case.constants]
    gap, position = max(candidates, key=lambda pair: pair[0].severity)
    name, mine, theirs = case.node.inputs[position], case.a_inputs[position], case.b_inputs[position]
    at = operands.locate(mine, gap.worst_at)
    before, after = operands.element(mine, at), operands.element(theirs, at)
    a, b = case.values()
    outcome = f"{case.computation(case.b_inputs) or 'the result'}{operands.place(case.index)} is {b}, not {a}"
    if not case.half or not difference(round_to_half(mine), theirs).identical:
        how = f"its {before}{operands.place(at)} is {after} in B"
        return Words(f"uses {name}, which differs between the lanes (by {gap}: {how}), so {outcome}.")
    keep = f"keep {case.node.name} in fp32"
    if gap.nonfinite:
        cause = f"uses the constant {name}, whose {before} does not fit float16 and becomes {after}, so {outcome}."
        # One huge value stands for infinity, as in a mask, and any large one will do. Several are real weights.
        if np.unique(np.abs(mine[np.abs(mine) > HALF_MAX])).size > 1:
            return Words(cause, f"Rescale {name}, or {keep}.")
        return Words(cause, f"Clamp {name} to a value that fits, such as {'-' if mine[at] < 0 else ''}1e4, or {keep}.")
    if mine[at] and not theirs[at]:
        cause = f"uses the constant {name}, whose {before} is flushed to zero in float16, so {outcome}."
        return Words(cause, f"Raise {name} to at least 6.1e-5, the smallest normal float16, or {keep}.")
    before, after = operands.element(mine, at, 7), operands.element(theirs, at, 7)
    tie = "on a near tie " if case.gap.exact else ""
    return Words(f"uses the constant {name}, whose {before} is {after} in float16, so {tie}{outcome}.", f"K{keep[1:]}.")
