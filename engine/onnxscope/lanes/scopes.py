"""What a name means at a place in a run, where bodies hide names and every iteration binds them anew."""

from bisect import bisect_right
from collections.abc import Sequence
from typing import Protocol, TypeVar

from onnxscope.lanes.flow import Frames


class Scoped(Protocol):
    @property
    def since(self) -> int: ...

    @property
    def frames(self) -> Frames: ...


Meaning = TypeVar("Meaning", bound=Scoped)


def resolve(meanings: Sequence[Meaning], done: int, frames: Frames) -> Meaning | None:
    """Of those known after `done` steps, oldest first: in the innermost of `frames` that has one, or else the last."""
    known = bisect_right(meanings, done, key=lambda meaning: meaning.since)
    best = None
    for meaning in (meanings[position] for position in reversed(range(known))):
        if meaning.frames == frames:
            return meaning
        depth = len(meaning.frames)
        if meaning.frames == frames[:depth] and (best is None or depth > len(best.frames)):
            best = meaning
    return best or (meanings[known - 1] if known else None)
