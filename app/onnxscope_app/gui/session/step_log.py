"""The step records, and the same as columns of numbers, so that a view can draw 50,000 of them in a frame."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onnxscope import text
from onnxscope.analysis.cost import Cost, Costs, size_of
from onnxscope.analysis.findings import Finding
from onnxscope.backends import Placement
from onnxscope.debugger import LaneRecord, Run, StepRecord
from onnxscope.model import Node
from onnxscope.tensors import Difference
from onnxscope_app.gui.arrays import Floats, Ints
from onnxscope_app.gui.session.state import Position, arrays_fed

PLACEMENTS = Placement.SUPPLIED, Placement.HOST, Placement.CPU, Placement.GPU, Placement.FALLBACK
"""In the order in which they matter, when one mark stands for several steps."""
FALLBACK = PLACEMENTS.index(Placement.FALLBACK)

Columns = NDArray[Any]
_COLUMNS = np.dtype(
    [
        ("node", np.intp),
        ("frame", np.intp),
        ("placement", np.intp),
        ("suspect", bool),
        ("static", bool),
        ("edited", bool),
        *((name, float) for name in ("a", "b", "local", "accumulated", "tolerance", "bytes", "flops", "traffic")),
    ]
)


@dataclass(frozen=True)
class Batch:
    records: list[StepRecord]
    columns: Columns
    position: Position
    anew: bool
    """These replace all that came before."""


class Tabulator:
    """Works on the worker, as 50,000 records would hold up the GUI thread."""

    def __init__(self) -> None:
        self._records: list[StepRecord] | None = None

    def batch(self, run: Run, halt: str) -> Batch:
        """What has happened since the last."""
        if anew := run.records is not self._records:
            self._records, self._sent, self._costs = run.records, 0, Costs(run.model, arrays_fed(run))
        records, self._sent = run.records[self._sent :], len(run.records)
        return Batch(records, tabulate(records, self._costs), Position.of(run, halt), anew)


class StepLog:
    """Only grows. `a` and `b` are kernel times. What was not measured is NaN, and an error that is no number is inf."""

    def __init__(self) -> None:
        self.records: list[StepRecord] = []
        self.suspects: dict[Node, StepRecord] = {}
        """Each suspect node's first suspect step."""
        self.blamed: set[Node] = set()
        self.fallbacks: set[int] = set()
        self._table = np.zeros(0, _COLUMNS)

    @property
    def columns(self) -> Columns:
        return self._table[: len(self.records)]

    def steps_of(self, node: Node) -> Ints:
        return np.flatnonzero(self.columns["node"] == node.id)

    def frame(self, number: int) -> range:
        """Its steps so far."""
        return range(*self.columns["frame"].searchsorted([number, number + 1]).tolist())

    def blame(self, findings: Sequence[Finding]) -> bool:
        """Marks their nodes as suspects, whatever their local errors. Returns whether there are any."""
        for finding in findings:
            for node in finding.nodes:
                self.blamed.add(node)
                if node not in self.suspects and (steps := self.steps_of(node)).size:
                    step = finding.step if finding.step in steps else steps[0]
                    self.columns["suspect"][step], self.suspects[node] = True, self.records[step]
        self.suspects = dict(sorted(self.suspects.items(), key=lambda item: item[1].index))
        return bool(self.blamed)

    def add(self, batch: Batch) -> None:
        start, end, new = len(self.records), len(self.records) + len(batch.records), batch.columns
        if end > len(self._table):
            self._table = np.concatenate([self.columns, np.zeros(end, _COLUMNS)])
        self._table[start:end] = new
        self.records += batch.records
        self.fallbacks.update(new["node"][new["placement"] == FALLBACK].tolist())
        for step in np.flatnonzero(new["suspect"]):
            self.suspects.setdefault(batch.records[step].node, batch.records[step])


def tabulate(records: list[StepRecord], costs: Costs) -> Columns:
    table = np.zeros(len(records), _COLUMNS)
    for place, record in enumerate(records):  # row by row, to let go of the GIL
        table[place] = _row(record, costs.of(record))
    return table


def tested(record: StepRecord) -> LaneRecord | None:
    """The lane whose time and placement are shown where there is room for only one."""
    return record.b or record.a


def kernel_time(lane: LaneRecord | None) -> float:
    """NaN where the lane did not run the step here."""
    return lane.execution.timing.kernel if lane and lane.execution.timed else math.nan


def describe(record: StepRecord) -> list[str]:
    """Lines for a tooltip."""
    lines = []
    for name, lane in record.lanes.items():
        ran = lane.execution
        time = "not timed" if math.isnan(kernel_time(lane)) else text.duration(ran.timing.kernel)
        lines.append(f"{name.upper()}: {time}, {ran.placement}")
        lines[-1] += f" ({ran.reason})" if ran.reason else ""
    if record.local:
        lines.append(f"Local error: {record.local}{', past tolerance' if record.suspect else ''}")
    if record.accumulated:
        lines.append(f"Accumulated error: {record.accumulated}")
    return [*lines, *filter(None, [record.note, "Edited." * record.edited])]


def _magnitude(difference: Difference | None) -> float:
    if difference is None:
        return math.nan
    return math.inf if difference.nonfinite or difference.incomparable else difference.error


def _row(record: StepRecord, cost: Cost) -> tuple[float | None, ...]:
    lane, placement = tested(record), -1
    if lane:
        placement = PLACEMENTS.index(Placement.FALLBACK if record.fell_back else lane.execution.placement)
    return (
        record.node.id,
        record.frame,
        placement,
        record.suspect,
        record.node.static,
        record.edited,
        kernel_time(record.a),
        kernel_time(record.b),
        _magnitude(record.local),
        _magnitude(record.accumulated),
        record.tolerance,
        sum(size_of(output) or 0 for output in lane.outputs if output) if lane else math.nan,
        cost.flops,
        cost.bytes,
    )


def tested_times(steps: Columns) -> Floats:
    """Lane B's where there is one."""
    return np.where(np.isnan(steps["b"]), steps["a"], steps["b"])


def worst(steps: Columns) -> int:
    """The position of the one with the worst local error."""
    return int(np.lexsort((np.fmax(steps["local"], -1), steps["suspect"]))[-1])
