"""What a comparison concludes."""

from dataclasses import dataclass

from onnxscope.debugger import StepRecord
from onnxscope.model import Node
from onnxscope.tensors import Difference


@dataclass(frozen=True)
class Finding:
    """One thing to tell the user, about one node or about nodes that fail only together."""

    nodes: tuple[Node, ...]
    step: int
    """The index of the step record to look at."""
    cause: str
    """A sentence that begins with the node's name, built from the evidence."""
    remedy: str = ""
    effect: Difference | None = None
    """The outputs' error with these nodes left as they are and all others repaired; None if not measured."""

    @staticmethod
    def plain(step: StepRecord) -> "Finding":
        """For a suspect whose evidence has not been looked into."""
        return Finding((step.node,), step.index, f"{step.node.name} has a local error of {step.local}.")
