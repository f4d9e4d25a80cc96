"""Lane B's result stops at a bound that A's goes past."""

import numpy as np

from onnxscope import text
from onnxscope.analysis import operands
from onnxscope.analysis.causes.case import Case, Words
from onnxscope.tensors import Precision, is_float
from onnxscope.tensors.difference import MASK_LEVEL


def explain(case: Case) -> Words | None:
    if case.gap.nonfinite or not is_float(case.expected.dtype):
        return None
    a, b = (np.nan_to_num(each.astype(np.float64), posinf=0, neginf=0) for each in (case.expected, case.actual))
    clipped = np.clip(a, b.min(), b.max())
    cut = (clipped != a) & (b == clipped)
    # Nearly all of the error must lie in elements that sit on the bound, and the others must be alive.
    if b.min() == b.max() or np.linalg.norm((b - a)[cut]) < 0.9 * np.linalg.norm(b - a) or not b[cut].all():
        return None
    # One large value that is repeated, as a mask is, drowns the rest: any shrinking would then look like a bound.
    quantised = case.record.precision is Precision.COARSE
    drowned = not quantised or (a[cut] <= MASK_LEVEL).any()
    if drowned and np.linalg.norm((b - a)[~cut]) > case.record.tolerance * np.linalg.norm(a[~cut]):
        return None
    index = operands.locate(a, int((np.abs(b - a) * cut).argmax()))
    (mine, bound), count = case.values(index), int(cut.sum())
    if count < 2 and not quantised:
        return None
    cause = (
        f"saturates at {bound} in {text.count(count, 'element')}: the result{operands.place(index)} should be {mine}."
    )
    return Words(
        cause, "Calibrate on inputs that reach these values." if quantised else "Look for a clamp in lane B.", "b"
    )
