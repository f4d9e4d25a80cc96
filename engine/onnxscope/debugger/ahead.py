"""Steps of a lone GPU lane that have run and are yet to be recorded, so that it is waited for once for all of them.

Two lanes would gain nothing, as each step waits for its local error. And that must be found before any later node runs:
one that crashes a runtime bars its like from it.
"""

from collections import deque
from collections.abc import Iterator
from time import perf_counter

from onnxscope.debugger.measure import Ran
from onnxscope.lanes.history import History

_MOST_STEPS = 120
_MOST_SECONDS = 0.016
"""A pause or a query in the window waits for this, and for one more node."""


class Ahead:
    def __init__(self, history: History) -> None:
        self.steps: deque[Ran] = deque()
        self._history = history
        self._elements = 0

    def turns(self, most: int) -> Iterator[None]:
        """One for each step that may be added now. Their results may take an eighth of the memory budget."""
        end, self._elements = perf_counter() + _MOST_SECONDS, 0
        for _ in range(min(most, _MOST_STEPS)):
            if 4 * self._elements >= self._history.budget // 8 or perf_counter() > end:
                return
            yield

    def add(self, ran: Ran) -> None:
        """Keeps its results, though the lane goes on."""
        for slot in filter(None, ran[0].outputs):
            self._history.retain(slot)
            self._elements += getattr(slot.value, "size", 0)
        self.steps.append(ran)

    def pop(self) -> None:
        self._history.release_all(self.steps.popleft()[0].outputs)

    def clear(self) -> None:
        while self.steps:
            self.pop()
