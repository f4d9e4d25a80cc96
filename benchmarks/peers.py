"""What the side-by-side benchmarks share: timing, agreement, a warm pass, and rows of a markdown table."""

import statistics
import time
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from onnxscope.backends import Execution, Timing
from onnxscope.inputs import prepare
from onnxscope.lanes.history import History
from onnxscope.lanes.opening import open_lanes
from onnxscope.lanes.spec import LaneSpec
from onnxscope.model import ModelSource, load
from onnxscope.tensors import to_host

ROOM = 16 << 30
"""A memory budget that no benchmark reaches."""


def header(*columns: str) -> None:
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def judged(figure: str, target: str, met: bool) -> tuple[str, str]:
    return figure, f"{target}: {'met' if met else '**missed**'}"


def seconds(run: Callable[[], object]) -> float:
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def median(repeats: int, timer: Callable[[], float]) -> float:
    """After one more run, which warms the caches and outlasts any threads that a peer has left spinning."""
    return statistics.median([timer() for _ in range(1 + repeats)][1:])


def in_turn(rounds: int, *timers: Callable[[], float]) -> list[float]:
    """The median of each. They take turns of a few runs, so that a busy spell slows them all."""
    times = [[median(3, timer) for timer in timers] for _ in range(rounds)]
    return [statistics.median(own) for own in zip(*times, strict=True)]


def require_agreement(work: str, ours: Any, theirs: Any, tolerance: float = 1e-4) -> None:
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    if ours.shape != theirs.shape or not np.linalg.norm(ours - theirs) <= tolerance * np.linalg.norm(theirs):
        raise SystemExit(f"{work}: the results differ.")


class Passes:
    """Runs one lane again and again, and keeps every tensor of each run."""

    def __init__(self, source: ModelSource, inputs: Mapping[str, Any], backend: str) -> None:
        self.model = load(source)
        feeds, specs = prepare(self.model, inputs), [LaneSpec.parse(backend)]
        (self.lane,) = open_lanes(self.model, None, feeds, specs, History(ROOM), idle_bytes=ROOM)
        executions: list[Execution] = []
        start = time.perf_counter()
        outputs = self.lane.run(strict=True, observe=lambda _, execution: executions.append(execution))
        self.first = Timing.total(execution.timing for execution in executions)
        self.first_wall = time.perf_counter() - start
        self._kernels: list[float] = []
        self.output = to_host(next(iter(outputs.values())))
        """The model's first."""

    @property
    def kernel(self) -> float:
        """The sum of the nodes' times, as a median over the later runs."""
        return statistics.median(self._kernels)

    def again(self) -> float:
        """Through the graph and into a history, until every node's kernels have ended and their times are read."""
        executions: list[Execution] = []
        start = time.perf_counter()
        lane = self.lane.fork((), self.lane, ROOM)
        lane.run(observe=lambda _, execution: executions.append(execution))
        self._kernels.append(sum(execution.timing.kernel for execution in executions))
        wall = time.perf_counter() - start
        lane.history.clear()
        return wall
