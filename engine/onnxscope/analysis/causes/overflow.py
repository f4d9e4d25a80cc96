"""A result is too large for float16."""

from onnxscope import text
from onnxscope.analysis import operands
from onnxscope.analysis.causes.case import Case, Words
from onnxscope.tensors.dtypes import HALF_MAX


def explain(case: Case) -> Words | None:
    if not case.gap.nonfinite:
        return None
    count = text.count(case.gap.nonfinite, "element")
    cause = f"overflows float16 in {count}: {subject(case)}, past the largest float16, {text.number(HALF_MAX)}."
    return Words(cause, remedy(case))


def subject(case: Case) -> str:
    value, at = case.values()[0], operands.place(case.index)
    if computed := case.computation(case.a_inputs):
        return f"{computed}{at} is {value}"
    return f"{operands.largest(case.node, case.a_inputs[: len(case.node.inputs)])}, and the result{at} is {value}"


def remedy(case: Case) -> str:
    return f"Keep {case.node.name} in fp32, with the nodes after it until the values fit again, or rescale its input."
