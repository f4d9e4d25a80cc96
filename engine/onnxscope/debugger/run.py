"""What every view reads, whether it is being computed or was recorded: the steps, their tensors, and a cursor."""

from __future__ import annotations

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol

from onnxscope.debugger.breakpoints import Breakpoint
from onnxscope.debugger.records import LaneName, StepRecord
from onnxscope.errors import InputError
from onnxscope.inputs import Feeds
from onnxscope.lanes.flow import Stack
from onnxscope.lanes.lane import Edit
from onnxscope.lanes.matching import Matching
from onnxscope.lanes.overrides import Override
from onnxscope.lanes.registry import Capabilities
from onnxscope.model import Model, Node
from onnxscope.tensors import Difference, Precision, Summary, Value

Motion = Iterator[StepRecord]
"""Each item is one step further. Stop iterating to pause; the stepper is consistent between any two."""


class Place(NamedTuple):
    """The arguments of `Run.value`."""

    name: str
    lane: LaneName
    step: int


class LaneFacts(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def description(self) -> str: ...

    @property
    def can(self) -> Capabilities: ...


class Run(ABC):
    """The cursor counts the steps that are done. Records past it are kept, so going forward again costs nothing."""

    model: Model
    feeds: Feeds
    lanes: Mapping[LaneName, LaneFacts]
    precision: Precision
    records: list[StepRecord]
    cursor = 0
    breakpoints: Sequence[Breakpoint] = ()
    hit: Breakpoint | None = None
    """The breakpoint that ended the last motion."""
    failure = ""
    """Why lane B stopped early, if it did."""
    matching: Matching | None = None
    """What lane B has of the model's tensors, unless that is all of them."""
    edits: Sequence[Edit | Override] = ()

    @abstractmethod
    def close(self) -> None: ...

    @property
    def current(self) -> StepRecord | None:
        """The step that was done last."""
        return self.records[self.cursor - 1] if self.cursor else None

    @property
    @abstractmethod
    def upcoming(self) -> Node | None:
        """The node of the next step, or None at the end."""

    @property
    @abstractmethod
    def finished(self) -> bool: ...

    @property
    def frames(self) -> int:
        """How many runs of the model it has."""
        return self.feeds.series.count if self.feeds.series else 1

    @property
    @abstractmethod
    def notes(self) -> list[str]: ...

    # Motions

    def step_into(self) -> Motion:
        return self._until(lambda record: True)

    def step_over(self) -> Motion:
        """One node at the current depth, with all the steps of its body."""
        depth = len(self._stack(self.cursor))
        return self._until(lambda record: len(record.stack) <= depth)

    def step_out(self) -> Motion:
        depth = len(self._stack(self.cursor))
        return self._until(lambda record: len(record.stack) < depth)

    def run(self) -> Motion:
        return self._until(None)

    def run_to(self, node: Node) -> Motion:
        """Until the node's next step is done, or back to its last one if it has no more."""
        done = [record.index for record in self.records[: self.cursor] if record.node is node]
        if done:
            outermost = next((level.node for level in self.records[done[-1]].stack), node)
            if any(record.node is outermost for record in self.records[done[-1] : self.cursor]):
                return self.jump(done[-1] + 1)
        return self._until(lambda record: record.node is node)

    def jump(self, cursor: int) -> Motion:
        """To where `cursor` steps are done, passing all breakpoints."""
        self.cursor, self.hit = max(min(cursor, len(self.records)), 0), None
        while self.cursor < cursor and (record := self._step(cursor - self.cursor)):
            yield record

    def finish(self) -> Motion:
        """To the end, passing all breakpoints."""
        return self.jump(sys.maxsize)

    def step_back(self) -> None:
        """Undoes a step over: the steps of a body go with their node's."""
        depth = len(self._stack(self.cursor))
        self.cursor, self.hit = max(self.cursor - 1, 0), None
        while len(self._stack(self.cursor)) > depth:
            self.cursor -= 1

    # Values. `step` is the index of a record; by default, the one at the cursor.

    @abstractmethod
    def value(self, name: str, lane: LaneName, step: int | None = None) -> Value: ...

    @abstractmethod
    def gather(self, places: Iterable[Place], tick: Callable[[], None]) -> Iterator[tuple[Place, Value]]: ...

    @abstractmethod
    def summary(self, name: str, lane: LaneName, step: int | None = None) -> Summary: ...

    @abstractmethod
    def difference(self, name: str, step: int | None = None) -> Difference: ...

    @abstractmethod
    def _step(self, sure: int) -> StepRecord | None:
        """Moves the cursor on by one, unless it is at the end. Only a pause can stop it short of `sure` steps."""

    def _until(self, arrived: Callable[[StepRecord], bool] | None) -> Motion:
        self.hit = None
        while record := self._step(1 if arrived or self.breakpoints else sys.maxsize):
            if self.breakpoints:
                self.hit = next((point for point in self.breakpoints if point.hit(record)), None)
            yield record
            if self.hit or (arrived and arrived(record)):
                return

    def _stack(self, cursor: int) -> Stack:
        return self.records[cursor - 1].stack if cursor else ()

    def _require(self, lane: LaneName) -> None:
        if lane not in self.lanes:
            raise InputError(f"There is no lane {lane!r}, only {' and '.join(map(repr, self.lanes))}.")
