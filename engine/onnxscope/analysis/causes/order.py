"""The right values in another order."""

from onnxscope.analysis.causes.case import Case, Words
from onnxscope.analysis.verdict.meaning import reordered
from onnxscope.tensors import is_numeric


def explain(case: Case) -> Words | None:
    if case.gap.nonfinite or not is_numeric(case.expected.dtype):
        return None
    if not (moved := reordered(case.expected, case.actual, case.record.tolerance)):
        return None
    return Words(f"changes the order of its result. {moved}", "Check its layout, or sort the result before it is used.")
