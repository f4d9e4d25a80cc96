"""What a comparison concludes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from onnxscope.debugger import LaneName, StepRecord
from onnxscope.model import Node
from onnxscope.model.origins import origin
from onnxscope.tensors import Difference

if TYPE_CHECKING:
    from onnxscope.analysis.extract import Case


@dataclass(frozen=True)
class Finding:
    """One thing to tell the user, about one node or about nodes that fail only together."""

    nodes: tuple[Node, ...]
    """Empty if it is about a runtime as a whole."""
    step: int
    """The index of the step record to look at."""
    cause: str
    """A sentence that begins with the node's name, built from the evidence."""
    remedy: str = ""
    effect: Difference | None = None
    """The outputs' error with these nodes left as they are and all others repaired; None if not measured."""
    wrong: LaneName | None = None
    """The lane that is at fault, where that is known."""
    case: Case | None = field(default=None, compare=False, repr=False)
    """A small model on which the runtime shows the fault. A recording does not keep it."""
    switch: tuple[LaneName, Mapping[str, str]] | None = None
    """The lane, and the options of its runtime that the remedy names."""

    def sourced(self, records: Sequence[StepRecord]) -> Finding:
        """With the module and the line that its node was exported from, where the file has them."""
        source = origin(records[self.step].node) if self.nodes else None
        return replace(self, cause=f"{self.cause} It comes from {source}.") if source else self

    @staticmethod
    def plain(step: StepRecord) -> Finding:
        """For a suspect whose evidence has not been looked into."""
        return Finding((step.node,), step.index, f"{step.node.name} has a local error of {step.local}.")
