"""A run whose steps come from a recording. Nothing runs, so it needs neither the model's file nor a device."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from onnxscope import text
from onnxscope.analysis.report import Report, conclude
from onnxscope.debugger import LaneName, Run, StepRecord
from onnxscope.debugger.run import Place
from onnxscope.errors import InputError, NodeError
from onnxscope.formats.recording import container, decode, values
from onnxscope.formats.recording.load import Recording, Stored
from onnxscope.lanes.registry import Capabilities
from onnxscope.lanes.scopes import resolve
from onnxscope.model import Node
from onnxscope.tensors import Difference, Summary, Value

_CACHED = 8
"""Tensors. A view asks for the same few again and again."""


@dataclass(frozen=True)
class _Lane:
    name: str
    description: str
    can = Capabilities(reruns=False, any_inputs=False)


class Playback(Run):
    """As in a live run, `records` grows as the cursor first passes each step."""

    def __init__(self, recording: Recording) -> None:
        document = recording.document
        with container.reading(recording.file):
            self._archive = container.open_archive(recording.file)
        self.recording = self.model = recording
        self.feeds = recording.feeds
        self.lanes = {name: _Lane(lane.backend, lane.device) for name, lane in sorted(document.lanes.items())}
        self.precision = decode.PRECISIONS[document.precision]
        self.records, self.failure = [], document.failure
        self._read = lru_cache(_CACHED)(self._fetch)

    def close(self) -> None:
        self._read.cache_clear()
        self._archive.close()

    @property
    def upcoming(self) -> Node | None:
        records = self.recording.records
        return records[self.cursor].node if self.cursor < len(records) else None

    @property
    def finished(self) -> bool:
        return self.upcoming is None and self.recording.document.complete

    @property
    def frames(self) -> int:
        return 1 + max((record.frame for record in self.recording.records[-1:]), default=0)

    @property
    def notes(self) -> list[str]:
        return [*self.feeds.notes, *self.recording.document.warnings]

    def value(self, name: str, lane: LaneName, step: int | None = None) -> Value:
        stored = self._stored(name, lane, step)
        if stored.data[lane] is None:
            limit = text.size(self.recording.document.limit_bytes)
            raise InputError(
                f"This recording keeps {limit} of tensors, and has only the statistics of {name!r}. "
                f"Record again with a larger {text.control('--record-limit')} to see it."
            )
        return self._read(stored, lane)

    def gather(self, places: Iterable[Place], tick: Callable[[], None]) -> Iterator[tuple[Place, Value]]:
        """Passes over those that were left out."""
        for place in places:
            tick()
            if self._stored(*place).data[place.lane]:
                yield place, self.value(*place)

    def summary(self, name: str, lane: LaneName, step: int | None = None) -> Summary:
        return self._stored(name, lane, step).summaries[lane]

    def difference(self, name: str, step: int | None = None) -> Difference:
        a, b = (self._stored(name, lane, step) for lane in ("a", "b"))
        return a.difference if a is b and a.difference else Difference(1.0, incomparable="from different steps")

    def _step(self, sure: int) -> StepRecord | None:
        if self.upcoming is None:
            if not self.finished:
                raise NodeError("The recording ends here: it was saved before the model had run to its end.")
            return None
        if self.cursor == len(self.records):
            self.records.append(self.recording.records[self.cursor])
        self.cursor += 1
        return self.current

    def _stored(self, name: str, lane: LaneName, step: int | None) -> Stored:
        self._require(lane)
        if (name, lane) not in self.recording.tensors:
            raise InputError(f"This recording has no tensor {name!r} in lane {lane.upper()}.")
        cursor = self.cursor if step is None else step + 1
        stack = self.recording.records[cursor - 1].stack if cursor else ()
        if stored := resolve(self.recording.tensors[name, lane], cursor, stack):
            return stored
        raise InputError(f"Lane {lane.upper()} has not computed {name!r} yet.")

    def _fetch(self, stored: Stored, lane: LaneName) -> Value:
        data, summary = stored.data[lane], stored.summaries[lane]
        assert data
        with container.reading(self.recording.file):
            value = values.fetch(self._archive, data)
            if (value.shape if isinstance(value, np.ndarray) else None) != summary.shape:
                raise ValueError("a tensor does not have the shape that was recorded")
        return value


@conclude.register(Playback)
def _conclude(playback: Playback, progress: Callable[[str], None] | None = None) -> Report:
    if not playback.recording.report:
        raise InputError("This recording has no verdict: it has one lane, or it was saved before the end.")
    return playback.recording.report
