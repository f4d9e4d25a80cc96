"""What is known of a step once it has run. Every view shows these, and none computes a result of its own."""

from typing import Literal

from msgspec import Struct

from onnxscope.backends import Execution, Placement
from onnxscope.lanes.flow import Stack
from onnxscope.model import Node
from onnxscope.tensors import Difference, Precision, Summary

LaneName = Literal["a", "b"]


class LaneRecord(Struct, frozen=True):
    execution: Execution
    outputs: tuple[Summary | None, ...]
    """One for each of the node's outputs; None for an omitted one."""
    new_nan: bool = False
    """An output holds a NaN, and no input from an earlier node did."""
    new_inf: bool = False

    @property
    def new_nonfinite(self) -> bool:
        return self.new_nan or self.new_inf


class StepRecord(Struct, frozen=True):
    index: int
    node: Node
    stack: Stack
    """The call stack, outermost first; empty in the main graph."""
    a: LaneRecord | None
    b: LaneRecord | None
    """A lane is missing where only the other took this branch or iteration, and B after it has failed or where it
    has no matching tensor."""
    precision: Precision
    tolerance: float
    """For the local error."""
    local: Difference | None = None
    """None where there is nothing to judge: one lane, a Constant, a node with a body, or a fallback."""
    accumulated: Difference | None = None
    """The worst of `differences`."""
    differences: tuple[Difference | None, ...] = ()
    """The accumulated error of each output."""
    incoming: Difference | None = None
    """The worst accumulated error of its inputs, weights and constants aside."""
    note: str = ""
    """That the lanes took different paths here, or that B failed."""
    edited: bool = False
    """The user has replaced its result, or changed how it runs."""
    frame: int = 0
    """Which run of a series it is in."""

    @property
    def place(self) -> list[str]:
        """The frame after the first, and the call stack, outermost first."""
        return [*[f"frame {self.frame}"] * bool(self.frame), *map(str, self.stack)]

    @property
    def suspect(self) -> bool:
        return self.local is not None and not self.local.within(self.tolerance)

    @property
    def fell_back(self) -> bool:
        return any(lane.execution.placement is Placement.FALLBACK for lane in self.lanes.values())

    @property
    def lanes(self) -> dict[LaneName, LaneRecord]:
        lanes: dict[LaneName, LaneRecord] = {"a": self.a} if self.a else {}
        if self.b:
            lanes["b"] = self.b
        return lanes
