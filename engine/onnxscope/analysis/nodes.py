"""Step records summed up by node, as tables show them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from onnxscope.backends import Placement, Timing
from onnxscope.backends.protocol import UNCHANGED
from onnxscope.debugger import LaneName, StepRecord
from onnxscope.tensors import Difference

_LANES: tuple[LaneName, ...] = ("a", "b")
_WORDS = {placement: str(placement) for placement in Placement}


@dataclass(frozen=True)
class NodeReport:
    """A node in a Loop has many steps: its times are their sum, and its errors those of the worst."""

    steps: tuple[StepRecord, ...]
    worst: StepRecord = field(compare=False)
    """The step with the worst local error."""
    placement: Mapping[str, str | None] = field(compare=False)
    """By lane: `cpu`, `gpu`, `host`, `fallback` if any step fell back, or None if the lane never ran it."""

    @staticmethod
    def of(steps: Sequence[StepRecord]) -> "NodeReport":
        a = b = None
        for step in steps:
            if step.a and (a is None or step.a.execution.placement is Placement.FALLBACK):
                a = _WORDS[step.a.execution.placement]
            if step.b and (b is None or step.b.execution.placement is Placement.FALLBACK):
                b = _WORDS[step.b.execution.placement]
        return NodeReport(tuple(steps), steps[0] if len(steps) == 1 else max(steps, key=_badness), {"a": a, "b": b})

    @property
    def id(self) -> int:
        return self.steps[0].node.id

    @property
    def name(self) -> str:
        return self.steps[0].node.name

    @property
    def op(self) -> str:
        return self.steps[0].node.kind

    @property
    def time_us(self) -> Mapping[str, float | None]:
        """Kernel time by lane, in microseconds. It is 0 where the node was skipped."""
        return {lane: timing.kernel * 1e6 if (timing := self.spent(lane)) else None for lane in _LANES}

    @property
    def local_error(self) -> float | None:
        """Over the finite elements. See `suspect` for the judgement, which counts the others too."""
        return self.worst.local.error if self.worst.local else None

    @property
    def accumulated_error(self) -> float | None:
        return self.accumulated.error if self.accumulated else None

    @property
    def suspect(self) -> bool:
        return self.worst.suspect

    @property
    def accumulated(self) -> Difference | None:
        return max(filter(None, (step.accumulated for step in self.steps)), key=lambda d: d.severity, default=None)

    def timing(self, lane: LaneName) -> Timing | None:
        total = None
        for step in self.steps:
            if (ran := step.a if lane == "a" else step.b) and ran.execution.timed:
                total = total + ran.execution.timing if total else ran.execution.timing
        return total

    def spent(self, lane: LaneName) -> Timing | None:
        """As `timing`, for programs, which add these up: skipped steps count, as taking no time."""
        runs = (step.lanes[lane].execution for step in self.steps if lane in step.lanes)
        return self.timing(lane) or (Timing() if any(ran.reason == UNCHANGED for ran in runs) else None)

    def __repr__(self) -> str:
        return f"NodeReport(#{self.id} {self.name!r}, {self.op}, local_error={self.local_error})"


def _badness(step: StepRecord) -> tuple[object, ...]:
    return step.suspect, (step.local or Difference(-1.0)).severity


def by_node(records: Iterable[StepRecord]) -> list[NodeReport]:
    """In the order of each node's first step."""
    steps: dict[int, list[StepRecord]] = {}
    for record in records:
        steps.setdefault(record.node.id, []).append(record)
    return list(map(NodeReport.of, steps.values()))
