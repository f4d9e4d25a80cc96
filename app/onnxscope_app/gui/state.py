"""Snapshots of the stepper, taken on the worker thread for the GUI thread to read."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from onnxscope.analysis.checks import constant_warnings
from onnxscope.debugger import Breakpoint, Edit, LaneName, Stepper
from onnxscope.model import Node
from onnxscope.tensors import Array

_LABELS = {None: "none", "cpu": "CPU", "gpu": "GPU", "gpu-fp16": "GPU fp16"}


def backend_label(name: str | None) -> str:
    return _LABELS.get(name, name or "")


@dataclass(frozen=True)
class Setup:
    """What stays the same from the first step to the last."""

    labels: Mapping[LaneName, str]
    devices: Mapping[LaneName, str]
    memory: int
    inputs: Mapping[str, Array]
    warnings: tuple[str, ...]
    notes: tuple[str, ...]

    @staticmethod
    def of(stepper: Stepper) -> Setup:
        return Setup(
            {name: backend_label(lane.backend.name) for name, lane in stepper.lanes.items()},
            {name: lane.backend.description for name, lane in stepper.lanes.items()},
            stepper.memory,
            {name: value for name, value in stepper.feeds.values.items() if isinstance(value, np.ndarray)},
            tuple(constant_warnings(stepper)),
            tuple(stepper.feeds.notes),
        )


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
