"""What the steps so far say about each box of a scene."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from onnxscope.debugger import StepRecord
from onnxscope.lanes.twin.changes import Change, Mark
from onnxscope.model import Node
from onnxscope_app.gui.arrays import Flags, Floats, Ints
from onnxscope_app.gui.panels.graph.scene import PlacedGraph
from onnxscope_app.gui.session.step_log import FALLBACK, StepLog, tested_times


class Progress:
    """A snapshot. Faults are marked even past the cursor, since stepping back does not undo knowing of them."""

    def __init__(self, scene: PlacedGraph, log: StepLog, cursor: int, changes: Mapping[Node, Change] = {}) -> None:
        self._scene, self.changes = scene, changes
        self._records, self.blamed = log.records, log.blamed
        self._known = log.columns
        self.current = self._records[cursor - 1] if cursor else None
        self._first = log.frame(self.current.frame).start if self.current else 0
        self.done = self._known[self._first : cursor]
        """In the cursor's frame."""

    @property
    def started(self) -> bool:
        return bool(len(self._known))

    @cached_property
    def executed(self) -> Flags:
        return self._marked(np.flatnonzero(self._scene.drawn & (self._last >= 0)))

    @cached_property
    def suspect(self) -> Flags:
        return self._marked(self._known["node"][self._known["suspect"]])

    @cached_property
    def fell_back(self) -> Flags:
        return self._marked(self._known["node"][self._known["placement"] == FALLBACK])

    @cached_property
    def edited(self) -> Flags:
        return self._marked(self._known["node"][self._known["edited"]])

    def mark(self, box: int) -> Mark | None:
        """How a second model differs there. A scope of several kinds of difference is changed."""
        marks = {self.changes[node].mark for node in self._scene.boxes[box].nodes if node in self.changes}
        others = marks - {"same"}
        return "changed" if len(others) > 1 else next(iter(others or marks), None)

    @cached_property
    def times(self) -> Floats:
        return np.bincount(self._homes, np.nan_to_num(tested_times(self.done)), len(self._scene.boxes)).astype(float)

    def last(self, node: Node) -> StepRecord | None:
        """The node's latest step before the cursor."""
        step = self._last[node.id]
        return self._records[step] if step >= 0 else None

    def suspects(self, box: int) -> list[StepRecord]:
        steps = np.flatnonzero(self._known["suspect"])
        return [self._records[step] for step in steps[self._scene.home[self._known["node"][steps]] == box]]

    def largest(self, values: Floats | Ints) -> Floats:
        """For each box, the largest of a value of its steps; -1 if they have none."""
        found = np.full(len(self._scene.boxes), -1.0)
        np.maximum.at(found, self._homes, np.fmax(values, -1.0))
        return found

    @cached_property
    def _homes(self) -> Ints:
        return np.asarray(self._scene.home[self.done["node"]])

    @cached_property
    def _last(self) -> Ints:
        last = np.full(len(self._scene.home), -1)
        np.maximum.at(last, self.done["node"], self._first + np.arange(len(self.done)))
        return last

    def _marked(self, nodes: Ints) -> Flags:
        marked = np.zeros(len(self._scene.boxes), bool)
        marked[self._scene.home[nodes]] = True
        return marked
