"""Snapshots of the run, taken on the worker thread for the GUI thread to read."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from onnxscope.analysis.checks import constant_warnings
from onnxscope.debugger import Breakpoint, LaneName, Run, Stepper
from onnxscope.lanes.lane import Edit
from onnxscope.lanes.matching import Matching
from onnxscope.lanes.overrides import Override
from onnxscope.lanes.registry import Capabilities
from onnxscope.lanes.spec import label
from onnxscope.lanes.twin.backend import TwinBackend
from onnxscope.lanes.twin.changes import Change, changes
from onnxscope.model import Node
from onnxscope.tensors import Array


class Element(NamedTuple):
    name: str
    at: tuple[int, ...]
    step: int | None
    """Where the name is looked up."""


def lane_label(name: str, twin: str | None = None) -> str:
    """With the second model that it runs, if any."""
    return f"{label(name)} · {Path(twin).stem}" if twin else label(name)


def arrays_fed(run: Run) -> dict[str, Array]:
    return {name: value for name, value in run.feeds.values.items() if isinstance(value, np.ndarray)}


@dataclass(frozen=True)
class Setup:
    """What stays the same from the first step to the last."""

    labels: Mapping[LaneName, str]
    devices: Mapping[LaneName, str]
    can: Mapping[LaneName, Capabilities]
    memory: int
    inputs: Mapping[str, Array]
    warnings: tuple[str, ...]
    notes: tuple[str, ...]
    matching: Matching | None
    changes: Mapping[Node, Change] = field(default_factory=dict)
    """How a second model differs."""
    frames: int = 1

    @staticmethod
    def of(run: Run, twin: str | None = None) -> Setup:
        twins = {"b": twin}
        tested = run.lanes[max(run.lanes)].backend if isinstance(run, Stepper) else None
        return Setup(
            {name: lane_label(lane.name, twins.get(name)) for name, lane in run.lanes.items()},
            {name: lane.description for name, lane in run.lanes.items()},
            {name: lane.can for name, lane in run.lanes.items()},
            run.memory if isinstance(run, Stepper) else 0,
            arrays_fed(run),
            tuple(constant_warnings(run) if isinstance(run, Stepper) else ()),
            tuple(run.notes),
            run.matching,
            changes(tested) if isinstance(tested, TwinBackend) else {},
            run.frames,
        )

    def lacks(self, node: Node) -> bool:
        """Lane B is another model's or runtime's, and has none of this node's results."""
        return self.matching is not None and not node.is_constant and node not in self.matching.nodes


@dataclass(frozen=True)
class Position:
    cursor: int = 0
    upcoming: Node | None = None
    finished: bool = False
    hit: Breakpoint | None = None
    halt: str = ""
    """Why lane A cannot go on."""
    history_bytes: int = 0
    edits: tuple[Edit | Override, ...] = ()

    def overrides_of(self, node: Node | None) -> list[Override]:
        return [edit for edit in self.edits if isinstance(edit, Override) and node in edit.nodes]

    @staticmethod
    def of(run: Run, halt: str = "") -> Position:
        return Position(
            run.cursor,
            run.upcoming,
            run.finished,
            run.hit,
            halt,
            run.history.nbytes if isinstance(run, Stepper) else 0,
            tuple(run.edits),
        )
