"""One quantisation scale serves values of very different sizes, and the small ones vanish."""

import numpy as np

from onnxscope import text
from onnxscope.analysis.causes.case import Case, Words

_LEVELS = 16
"""Values that span fewer steps than this have lost half of eight bits."""


def explain(case: Case) -> Words | None:
    if not (part := case.gap.part):
        return None
    small = float(np.abs(case.expected.take(part.indices, part.axis)).max())
    levels = np.unique(case.actual)
    step, large = float(np.diff(levels).min(initial=np.inf)), float(np.abs(case.expected).max())
    on_a_grid = np.allclose((levels - levels[0]) / step, np.round((levels - levels[0]) / step), atol=0.01)
    if not (on_a_grid and small < _LEVELS * step < large):
        return None
    cause = (
        f"has one quantisation scale for unlike values, so {part.words}: they reach only {text.number(small)}, "
        f"but others reach {text.number(large)}, which makes a step {text.number(step)}."
    )
    return Words(cause, f"Quantise the parts of {case.node.name} apart, or keep it in float.", "b")
