"""How each frame of a series fares."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from onnxscope import text
from onnxscope.debugger import LaneName
from onnxscope.tensors import Difference


@dataclass(frozen=True)
class Frame:
    gap: Difference
    """Of its worst output, states included."""
    matches: bool
    divergence: float | None = None
    """For a decoder: the KL divergence of B's next token from A's, in nats."""
    ids: Mapping[LaneName, int] = field(default_factory=dict)
    """The token that each lane scores highest, given A's text so far."""
    tokens: Mapping[LaneName, str] = field(default_factory=dict)

    @property
    def error(self) -> float:
        return self.gap.error

    @property
    def agrees(self) -> bool:
        return self.ids.get("a") == self.ids.get("b")


def first_bad(frames: Sequence[Frame]) -> int | None:
    return next((number for number, frame in enumerate(frames) if not frame.matches), None)


def summary(frames: Sequence[Frame]) -> str:
    total, bad = len(frames), sum(not frame.matches for frame in frames)
    words = [f"{bad:,} of {total:,} frames mismatch, from frame {first_bad(frames)}."] if bad else []
    words = words or [f"All {total:,} frames are within tolerance."]
    if total == 1:
        words = []
    if frames[0].ids:
        words.append(f"The top token agrees in {sum(frame.agrees for frame in frames):,} of {total:,}.")
    if found := [frame.divergence for frame in frames if frame.divergence is not None]:
        words.append(f"KL divergence: mean {text.number(statistics.fmean(found))}, most {text.number(max(found))}.")
    return " ".join(words)
