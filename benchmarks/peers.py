"""What the side-by-side benchmarks share: timing, agreement, a warm pass, and rows of a markdown table."""

import statistics
import time
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from onnxscope import backends
from onnxscope.backends import Execution
from onnxscope.debugger import Lane
from onnxscope.debugger.history import History
from onnxscope.inputs import prepare
from onnxscope.model import ModelSource, load
from onnxscope.tensors import Value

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


def in_turn(repeats: int, *timers: Callable[[], float]) -> list[float]:
    """The median of each after two warm-up rounds. They take turns, so that a busy moment slows them all."""
    rounds = [[timer() for timer in timers] for _ in range(2 + repeats)]
    return [statistics.median(times) for times in zip(*rounds[2:], strict=True)]


def require_agreement(work: str, ours: Any, theirs: Any, tolerance: float = 1e-4) -> None:
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    if ours.shape != theirs.shape or not np.linalg.norm(ours - theirs) <= tolerance * np.linalg.norm(theirs):
        raise SystemExit(f"{work}: the results differ.")


class Passes:
    """Runs one lane again and again as `onnxscope profile` does, but keeps every tensor of each run."""

    def __init__(self, source: ModelSource, inputs: Mapping[str, Any], backend: str) -> None:
        self.model = load(source)
        self.lane = Lane(self.model, backends.create(backend, idle_bytes=ROOM), prepare(self.model, inputs), History(0))
        self.outputs: dict[str, Value] = {}
        self.kernel = 0.0
        """The sum of the nodes' times in the last run."""
        self.kept = 0
        """Its bytes of tensors."""

    def time(self) -> float:
        """Until every node's kernels have ended and their times are read."""
        executions: list[Execution] = []
        start = time.perf_counter()
        lane = self.lane.fork((), self.lane, ROOM)
        self.outputs = lane.run(strict=True, observe=lambda _, execution: executions.append(execution))
        self.kernel = sum(execution.timing.kernel for execution in executions)
        wall = time.perf_counter() - start
        self.kept = lane.history.nbytes
        lane.history.clear()
        return wall
