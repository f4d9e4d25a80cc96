"""Times every node of one lane over repeated runs."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass
from time import perf_counter

from onnxscope.backends import Execution, Placement, Timing
from onnxscope.debugger import Lane
from onnxscope.debugger.flow import Task
from onnxscope.errors import InputError
from onnxscope.model import Node


@dataclass(frozen=True)
class NodeProfile:
    node: Node
    placement: Placement
    samples: tuple[float, ...]
    """Kernel seconds in each timed run, summed over the node's steps."""
    first: Timing
    """Of the first run, which compiles programs and uploads weights unless an earlier one has."""

    @property
    def median(self) -> float:
        return statistics.median(self.samples)

    @property
    def spread(self) -> float:
        """The interquartile range, in seconds."""
        if len(self.samples) < 2:
            return 0.0
        low, _, high = statistics.quantiles(self.samples, method="inclusive")
        return high - low


@dataclass(frozen=True)
class Profile:
    model: str
    backend: str
    device: str
    warmup: int
    nodes: tuple[NodeProfile, ...]
    walls: tuple[float, ...]
    """Wall-clock seconds of each timed run, with the debugger's own overhead."""

    @property
    def total(self) -> float:
        """The sum of the nodes' medians."""
        return sum(node.median for node in self.nodes)

    @property
    def first(self) -> Timing:
        return sum((node.first for node in self.nodes), Timing())


def profile(lane: Lane, warmup: int = 1, repeats: int = 5, progress: Callable[[str], None] = lambda _: None) -> Profile:
    """Leaves `lane` as it is. `progress` is called after every node, and may raise to cancel."""
    if warmup < 0 or repeats < 1:
        raise InputError("A profile needs at least one timed run, and no fewer than zero warm-up runs.")
    runs: list[dict[Node, Timing]] = []
    placements: dict[Node, Placement] = {}
    walls = []

    def observe(task: Task, execution: Execution) -> None:
        runs[-1][task.node] = runs[-1].get(task.node, Timing()) + execution.timing
        if placements.get(task.node) is not Placement.FALLBACK:
            placements[task.node] = execution.placement
        progress("Warming up" if len(runs) <= warmup else f"Timing run {len(runs) - warmup} of {repeats}")

    for _ in range(warmup + repeats):
        runs.append({})
        start = perf_counter()
        lane.fork((), lane).run(observe=observe)
        walls.append(perf_counter() - start)
    nodes = tuple(
        NodeProfile(node, placements[node], tuple(run[node].kernel for run in runs[warmup:]), first)
        for node, first in runs[0].items()
    )
    return Profile(lane.model.name, lane.backend.name, lane.backend.description, warmup, nodes, tuple(walls[warmup:]))
