"""Times every node of one lane over repeated runs."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass
from time import perf_counter

from onnxscope.backends import Execution, Placement, Timing
from onnxscope.errors import InputError
from onnxscope.lanes.flow import Task
from onnxscope.lanes.lane import Lane
from onnxscope.model import Node


@dataclass(frozen=True)
class NodeProfile:
    node: Node
    placement: Placement
    samples: tuple[float, ...]
    """Kernel seconds in each timed run, summed over the node's steps."""
    first: Timing
    """Of the first run, which compiles programs and uploads weights unless an earlier one has."""
    skipped: bool = False
    """The timed runs did not run it, as its inputs were unchanged."""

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
        return Timing.total(node.first for node in self.nodes)


def profile(lane: Lane, warmup: int = 1, repeats: int = 5, progress: Callable[[str], None] = lambda _: None) -> Profile:
    """Leaves `lane` as it is. `progress` is called after every node, and may raise to cancel."""
    if warmup < 0 or repeats < 1:
        raise InputError("A profile needs at least one timed run, and no fewer than zero warm-up runs.")
    if not lane.can.reruns:
        return _whole(lane, warmup, repeats)
    runs: list[list[tuple[Node, Execution]]] = []
    walls, totals = [], []

    def observe(task: Task, execution: Execution) -> None:
        runs[-1].append((task.node, execution))
        progress(label)

    again = lane
    for number in range(warmup + repeats):
        label = "Warming up" if number < warmup else f"Timing run {number - warmup + 1} of {repeats}"
        again = again.fork((), lane)  # It knows what shape arithmetic the last run did.
        if lane.frames.script:  # No lane may have written it yet.
            again.frames.lead_from(0)
        if warmup and number == warmup:
            lane.backend.wake()
        runs.append([])
        start = perf_counter()
        try:
            again.run_alone(observe=observe)
        finally:
            again.stop()
        totals.append(_totals(runs[-1]))
        walls.append(perf_counter() - start)
    timed = {node for run in runs[warmup:] for node, execution in run if execution.timed}
    placements = {node: execution.placement for node, execution in runs[0]}
    placements |= {node: ran.placement for run in runs for node, ran in run if ran.placement is Placement.FALLBACK}
    nodes = tuple(
        NodeProfile(
            node,
            placements[node],
            tuple(run.get(node, Timing()).kernel for run in totals[warmup:]),
            first,
            node not in timed,
        )
        for node, first in totals[0].items()
    )
    return Profile(lane.model.name, lane.name, lane.description, warmup, nodes, tuple(walls[warmup:]))


def _whole(lane: Lane, warmup: int, repeats: int) -> Profile:
    """A kernel's time stands at the first of the nodes that it covers. A runtime with no profiler gives no nodes."""
    if not (lane.can.any_inputs and (deployment := lane.deployment)):
        raise InputError(f"{lane.name} is from a recording or a dump, which cannot be profiled or run again.")
    deployment.check()
    walls, covers, nodes = deployment.walls(warmup + repeats), deployment.covers(warmup + repeats), []
    for node in filter(covers.__contains__, lane.model.graph.nodes):
        cover = covers[node]
        seconds = cover.seconds if node is cover.nodes[0] else [0.0] * len(cover.seconds)
        first = Timing(seconds[-1], max(seconds[0] - seconds[-1], 0.0))
        placement = deployment.placement if cover.on_device else Placement.FALLBACK
        nodes.append(NodeProfile(node, placement, tuple(seconds[warmup:]), first))
    return Profile(lane.model.name, lane.name, lane.description, warmup, tuple(nodes), tuple(walls[warmup:]))


def _totals(run: list[tuple[Node, Execution]]) -> dict[Node, Timing]:
    """Times are read only once a run is over, so that the host need not wait for the GPU between nodes."""
    totals: dict[Node, Timing] = {}
    for node, execution in run:
        timing = execution.timing.settled()
        totals[node] = totals[node] + timing if node in totals else timing
    return totals
