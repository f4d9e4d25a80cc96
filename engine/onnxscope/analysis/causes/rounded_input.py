"""A twin in half precision rounds the model's input at the node that reads it."""

import numpy as np

from onnxscope.analysis import operands
from onnxscope.analysis.causes.case import Case, Words
from onnxscope.tensors import difference, to_host


def explain(case: Case) -> Words | None:
    if not (case.record.suspect and case.gap.within(case.record.tolerance)):
        return None
    for name, slot, theirs in zip(case.node.inputs, case.a.inputs, case.a_inputs, strict=False):
        mine = to_host(case.stepper.history.value(slot))
        if case.half and isinstance(mine, np.ndarray) and not (gap := difference(mine, theirs)).identical:
            at = operands.locate(mine, gap.worst_at)
            before, after = (operands.element(value, at, 7) for value in (mine, theirs))
            remedy = f"Rescale {name}, or keep it and {case.node.name} in fp32."
            return Words(f"reads {name}, whose {before}{operands.place(at)} is {after} in float16.", remedy, "b")
    return None
