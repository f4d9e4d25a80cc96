"""What a name means at a place in a run, where bodies hide names and every iteration binds them anew."""

from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, Protocol, TypeVar

from onnxscope.lanes.flow import Stack, Task
from onnxscope.lanes.history import Slot


class Scoped(Protocol):
    @property
    def since(self) -> int: ...

    @property
    def stack(self) -> Stack: ...


Meaning = TypeVar("Meaning", bound=Scoped)


def resolve(meanings: Sequence[Meaning], done: int, stack: Stack) -> Meaning | None:
    """Of those known after `done` steps, oldest first: in the innermost of `stack` that has one, or else the last."""
    known = bisect_right(meanings, done, key=lambda meaning: meaning.since)
    best = None
    for meaning in (meanings[position] for position in reversed(range(known))):
        if meaning.stack == stack:
            return meaning
        depth = len(meaning.stack)
        if meaning.stack == stack[:depth] and (best is None or depth > len(best.stack)):
            best = meaning
    return best or (meanings[known - 1] if known else None)


class Binding(NamedTuple):
    """From the lane's task number `since` on, a name stands for `slot`."""

    since: int
    stack: Stack
    slot: Slot
    frame: int


class Begun(NamedTuple):
    """A graph's weights and arguments."""

    stack: Stack
    frame: int
    slots: Mapping[str, Slot | None]


class Bindings:
    """Most runs never ask for a tensor by its name, so these are sorted by name only when one does."""

    def __init__(self) -> None:
        self.noted: list[Task | Begun] = []
        """All of a walk's, in their order."""
        self._by_name: dict[str, list[Binding]] = {}
        self._tasks, self._frame = 0, -1

    def find(self, name: str, done: int, stack: Stack) -> Binding | None:
        for noted in self.noted:
            if isinstance(noted, Task):
                self._tasks += 1
                self._add(self._tasks, noted.stack, zip(noted.node.outputs, noted.outputs, strict=True))
            else:
                # Until its first step is done, a frame's inputs must not hide those of the frame that has just ended.
                later, self._frame = 0 <= self._frame < noted.frame, noted.frame
                self._add(self._tasks + later, noted.stack, noted.slots.items())
        self.noted.clear()
        return resolve(self._by_name.get(name, ()), done, stack)

    def _add(self, since: int, stack: Stack, slots: Iterable[tuple[str, Slot | None]]) -> None:
        for name, slot in slots:
            if slot:
                self._by_name.setdefault(name, []).append(Binding(since, stack, slot, self._frame))
