"""Steps that have run and are yet to be recorded, so that the GPU is waited for once for all of them."""

from collections import deque
from collections.abc import Iterator
from time import perf_counter
from typing import NamedTuple

from onnxscope.debugger.measure import Ran
from onnxscope.debugger.records import LaneName
from onnxscope.lanes.history import History, Slot

_MOST_STEPS = 120
_MOST_SECONDS = 0.016
"""A pause or a query in the window waits for this, and for one more node."""


class Taken(NamedTuple):
    frame: int
    ran: dict[LaneName, Ran]
    held: list[Slot]


class Ahead:
    def __init__(self, history: History) -> None:
        self.steps: deque[Taken] = deque()
        self._history = history
        self._elements = 0

    def turns(self, most: int) -> Iterator[None]:
        """One for each step that may be added now. Their results may take an eighth of the memory budget."""
        end, self._elements = perf_counter() + _MOST_SECONDS, 0
        for _ in range(min(most, _MOST_STEPS)):
            if 4 * self._elements >= self._history.budget // 8 or perf_counter() > end:
                return
            yield

    def add(self, frame: int, ran: dict[LaneName, Ran]) -> None:
        """Keeps what the step has read and made, though the lanes go on."""
        held = []
        for task, _ in ran.values():
            for slot in task.inputs + task.outputs:
                if slot and slot.call:
                    slot.uses += 1
                    held.append(slot)
            for slot in task.outputs:
                self._elements += getattr(slot and slot.value, "size", 0)
        self.steps.append(Taken(frame, ran, held))

    def pop(self) -> None:
        for slot in self.steps.popleft().held:
            self._history.release(slot)

    def clear(self) -> None:
        while self.steps:
            self.pop()
