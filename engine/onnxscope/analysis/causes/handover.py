"""A node in float16 reads a result that the user has had computed in fp32, and that does not fit."""

import numpy as np

from onnxscope import text
from onnxscope.analysis.causes.case import Case, Words
from onnxscope.tensors.dtypes import HALF_MAX


def explain(case: Case) -> Words | None:
    if not case.gap.nonfinite:
        return None
    for position in (position for task in (case.a, case.b) if task.call for position in task.call.narrowed):
        value = case.a_inputs[position]
        if not isinstance(value, np.ndarray) or value.dtype != np.float32:
            continue
        if (largest := float(abs(value[np.isfinite(value)]).max(initial=0))) > HALF_MAX:
            cause = f"reads {case.node.inputs[position]} in float16, where its {text.number(largest)} does not fit."
            return Words(cause, f"Run {case.node.name} in fp32 too.")
    return None
