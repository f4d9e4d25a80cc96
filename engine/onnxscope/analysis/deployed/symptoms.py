"""How a run on a runtime went, against what was expected of it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from typing import Any

from onnxscope.analysis.verdict.judge import judged
from onnxscope.lanes.deployment import Outcome
from onnxscope.runtimes.child import Failure
from onnxscope.tensors import Difference, Precision
from onnxscope.tensors.difference import NOT_REACHED, worst


@dataclass(frozen=True)
class Symptom:
    gaps: Mapping[str, Difference]
    values: Mapping[str, Any]
    failure: Failure | None = None

    @staticmethod
    def of(outcome: Outcome, expected: Mapping[str, Any], tolerance: float, precision: Precision) -> "Symptom":
        if isinstance(outcome, Failure):
            return Symptom(dict.fromkeys(expected, NOT_REACHED), {}, outcome)
        gaps = {name: judged(value, outcome[name], tolerance, precision) for name, value in expected.items()}
        return Symptom({name: replace(gap, tolerance=None) for name, gap in gaps.items()}, outcome)

    def gap(self, tolerance: float) -> Difference:
        return worst(self.gaps.values(), tolerance)

    def tensor(self, tolerance: float) -> str:
        """The one that is furthest off."""
        found = self.gap(tolerance)
        return next(name for name, gap in self.gaps.items() if gap is found)

    def right(self, tolerance: float) -> bool:
        return self.gap(tolerance).within(tolerance)

    def shows(self, fault: "Symptom", tolerance: float) -> bool:
        """A part of a model may fail for a reason of its own, which says nothing of the fault that is looked for."""
        if not (self.failure and fault.failure):
            return self.failure is fault.failure and not self.right(tolerance)
        mine, theirs = (re.findall("[A-Za-z]+", str(each)) for each in (self.failure, fault.failure))
        alike = self.failure.fatal or SequenceMatcher(None, mine, theirs).ratio() >= 0.5
        return self.failure.kind == fault.failure.kind and alike
