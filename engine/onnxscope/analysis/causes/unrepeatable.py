"""A runtime may be wrong in one run and right in the next."""

from onnxscope.analysis.causes.case import Case, Words


def explain(case: Case) -> Words | None:
    varies = not all(lane.can.deterministic for lane in case.stepper.lanes.values())
    if not (varies and case.record.suspect and case.gap.within(case.record.tolerance)):
        return None
    cause = f"had a local error of {case.record.local}, but has {case.gap} when it runs again on the same inputs."
    return Words(cause, "Look for a race, or for memory that the kernel reads before it has written it.")
