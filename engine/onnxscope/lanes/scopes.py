"""What a name means at a place in a run, where bodies hide names and every iteration binds them anew."""

from bisect import bisect_right
from collections.abc import Sequence
from typing import Protocol, TypeVar

from onnxscope.lanes.flow import Stack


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
