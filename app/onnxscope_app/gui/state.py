"""Snapshots of the stepper, taken on the worker thread for the GUI thread to read."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from onnxscope.analysis.checks import constant_warnings
from onnxscope.backends.partial import Coverage
from onnxscope.debugger import Breakpoint, Edit, LaneName, Stepper
from onnxscope.model import Node
from onnxscope.tensors import Array
from onnxscope_app.job import RECORDED

DUMP = "file:"
_LABELS = {None: "none", "cpu": "CPU", "gpu": "GPU", "gpu-fp16": "GPU fp16"}


def backend_label(name: str | None, twin: str | None = None) -> str:
    """With the second model that it runs, if any. A dump goes by its file's name."""
    name = name and name.removeprefix(RECORDED)
    label = Path(name.removeprefix(DUMP)).name if name and name.startswith(DUMP) else _LABELS.get(name, name or "")
    return f"{label} · {Path(twin).stem}" if twin else label


@dataclass(frozen=True)
class Setup:
    """What stays the same from the first step to the last."""

    labels: Mapping[LaneName, str]
    devices: Mapping[LaneName, str]
    memory: int
    inputs: Mapping[str, Array]
    warnings: tuple[str, ...]
    notes: tuple[str, ...]
    coverage: Coverage | None

    @staticmethod
    def of(stepper: Stepper, twin: str | None = None) -> Setup:
        twins = {"b": twin}
        return Setup(
            {name: backend_label(lane.backend.name, twins.get(name)) for name, lane in stepper.lanes.items()},
            {name: lane.backend.description for name, lane in stepper.lanes.items()},
            stepper.memory,
            {name: value for name, value in stepper.feeds.values.items() if isinstance(value, np.ndarray)},
            tuple(constant_warnings(stepper)),
            (*(stepper.coverage.notes if stepper.coverage else ()), *stepper.feeds.notes),
            stepper.coverage,
        )

    def lacks(self, node: Node) -> bool:
        """Lane B is another model's or runtime's, and has none of this node's results."""
        return self.coverage is not None and not node.is_constant and node not in self.coverage.nodes


@dataclass(frozen=True)
class Position:
    cursor: int = 0
    upcoming: Node | None = None
    finished: bool = False
    hit: Breakpoint | None = None
    halt: str = ""
    """Why lane A cannot go on."""
    history_bytes: int = 0
    edits: tuple[Edit, ...] = ()

    @staticmethod
    def of(stepper: Stepper, halt: str = "") -> Position:
        return Position(
            stepper.cursor,
            stepper.upcoming,
            stepper.finished,
            stepper.hit,
            halt,
            stepper.history.nbytes,
            tuple(stepper.edits),
        )
