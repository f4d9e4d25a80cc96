"""Nothing but the rounding of the result is left."""

from onnxscope.analysis import operands
from onnxscope.analysis.causes.case import Case, Words


def explain(case: Case) -> Words:
    (a, b), at = case.values(), operands.place(case.index)
    return Words(
        f"only rounds its result (local error {case.gap}): {a} becomes {b}{at}.", f"Keep {case.node.name} in fp32."
    )
