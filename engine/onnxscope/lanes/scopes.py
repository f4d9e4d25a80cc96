"""What a name means at a place in a run, where bodies hide names and every iteration binds them anew."""

from bisect import bisect_right
from collections.abc import Sequence
from typing import NamedTuple, Protocol, TypeVar

from onnxscope.lanes.flow import Operands, Stack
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


class Bindings:
    """Most runs never ask for a tensor by its name, so these are sorted by name only when one does."""

    def __init__(self) -> None:
        self.noted: list[tuple[int, Stack, int, Sequence[str], Operands]] = []
        """`since`, the stack, the frame, the names and their slots."""
        self._by_name: dict[str, list[Binding]] = {}

    def find(self, name: str, done: int, stack: Stack) -> Binding | None:
        for since, place, frame, names, slots in self.noted:
            for each, slot in zip(names, slots, strict=False):
                if slot:
                    self._by_name.setdefault(each, []).append(Binding(since, place, slot, frame))
        self.noted.clear()
        return resolve(self._by_name.get(name, ()), done, stack)
