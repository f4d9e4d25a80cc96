"""What the window looks up among the step records."""

from collections.abc import Iterable

from onnxscope.debugger import StepRecord
from onnxscope.model import Node


class RecordIndex:
    """One for a whole run is made on the worker: 50,000 records would hold up the GUI thread."""

    def __init__(self, records: Iterable[StepRecord] = ()) -> None:
        self.steps: dict[Node, list[int]] = {}
        self.suspects: dict[Node, StepRecord] = {}
        self.fallbacks: set[Node] = set()
        self.add(records)

    def add(self, records: Iterable[StepRecord]) -> None:
        for record in records:
            self.steps.setdefault(record.node, []).append(record.index)
            if record.fell_back:
                self.fallbacks.add(record.node)
            if record.suspect:
                self.suspects.setdefault(record.node, record)
