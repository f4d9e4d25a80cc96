"""A result is too small for float16."""

from onnxscope.analysis.causes import overflow
from onnxscope.analysis.causes.case import Case, Words


def explain(case: Case) -> Words | None:
    if case.gap.within(case.record.tolerance):
        return None
    fate = f"keeps too few digits and becomes {case.values()[1]}" if case.actual[case.index] else "is flushed to zero"
    cause = f"underflows float16 (local error {case.gap}): {overflow.subject(case)}, which {fate}."
    return Words(cause, overflow.remedy(case))
