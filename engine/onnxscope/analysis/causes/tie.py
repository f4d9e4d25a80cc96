"""Two picks among exactly equal scores."""

import numpy as np

from onnxscope.analysis import operands
from onnxscope.analysis.causes.case import Case, Words


def explain(case: Case) -> Words | None:
    node, scores = case.node, case.a_inputs[0] if case.a_inputs else None
    if node.kind not in ("ArgMax", "ArgMin", "TopK") or not case.gap.exact or not isinstance(scores, np.ndarray):
        return None
    axis = node.attributes.get("axis", -1 if node.op == "TopK" else 0) % scores.ndim
    picks = [each if each.ndim == scores.ndim else np.expand_dims(each, axis) for each in (case.expected, case.actual)]
    if not np.isin(picks[1], np.arange(scores.shape[axis])).all():
        return None
    mine, theirs = (np.take_along_axis(scores, each.astype(np.int64), axis) for each in picks)
    if not np.array_equal(mine, theirs):
        return None
    (a, b), score = case.values(), operands.element(mine.reshape(case.expected.shape), case.index)
    at = operands.place(case.index)
    cause = f"breaks an exact tie another way:{at} A picks {a} and B picks {b}, and both score {score}."
    return Words(cause, "ONNX says which of equal scores comes first, but many runtimes differ. Do not rely on it.")
