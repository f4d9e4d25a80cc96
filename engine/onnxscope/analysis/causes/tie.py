"""Two picks among exactly equal scores."""

from contextlib import suppress

import numpy as np

from onnxscope.analysis import operands
from onnxscope.analysis.causes.case import Case, Words
from onnxscope.tensors import Array

_PICKS = {"ArgMax": 0, "ArgMin": 0, "NonMaxSuppression": 0, "MaxPool": 1, "TopK": 1}
"""Which of each one's results holds indices."""


def explain(case: Case) -> Words | None:
    if _PICKS.get(case.node.kind) != case.output or (case.actual < 0).any() or (case.actual % 1).any():
        return None
    with suppress(IndexError):
        mine, theirs = (_scores(case, picks.astype(np.int64)) for picks in (case.expected, case.actual))
        if np.array_equal(mine, theirs):
            (a, b), score, at = case.values(), operands.element(mine, case.index), operands.place(case.index)
            cause = f"breaks an exact tie another way:{at} A picks {a} and B picks {b}, and both score {score}."
            return Words(cause, "Runtimes differ in which of equal scores comes first. Do not rely on it.")
    return None


def _scores(case: Case, picks: Array) -> Array:
    node, scores = case.node, case.a_inputs[0]
    if node.kind == "NonMaxSuppression":
        return np.broadcast_to(case.a_inputs[1][tuple(picks.T)][:, None], picks.shape)
    if node.kind == "MaxPool":
        return np.asarray(scores.reshape(-1)[picks])
    axis = node.attributes.get("axis", -1 if node.op == "TopK" else 0) % scores.ndim
    kept = picks if picks.ndim == scores.ndim else np.expand_dims(picks, axis)
    return np.take_along_axis(scores, kept, axis).reshape(picks.shape)
