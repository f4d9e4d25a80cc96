"""Step records as columns of numbers, so that a view can draw 50,000 of them in a frame."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PySide6.QtCore import QObject, QTimer, Signal

from onnxscope import text
from onnxscope.analysis.cost import size_of
from onnxscope.backends import Placement
from onnxscope.debugger import LaneRecord, StepRecord
from onnxscope.tensors import Difference
from onnxscope_app.gui.arrays import Floats

PLACEMENTS = Placement.SUPPLIED, Placement.HOST, Placement.CPU, Placement.GPU, Placement.FALLBACK
"""In the order in which they matter, when one mark stands for several steps."""
FALLBACK = PLACEMENTS.index(Placement.FALLBACK)
BATCH = 300
"""Records taken in between two turns of the event loop."""

Columns = NDArray[Any]
_COLUMNS = np.dtype(
    [
        ("node", np.intp),
        ("placement", np.intp),
        ("suspect", bool),
        ("static", bool),
        *((name, float) for name in ("a", "b", "local", "accumulated", "tolerance", "bytes")),
    ]
)


class StepLog(QObject):
    """`a` and `b` are kernel times. What was not measured is NaN, and an error that is no number is inf."""

    replaced = Signal()
    changed = Signal()

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.records: list[StepRecord] = []
        self._table = np.zeros(0, _COLUMNS)
        self._given: Sequence[StepRecord] = ()
        self._cursor = 0
        self._rest = QTimer(self, singleShot=True, interval=0)
        self._rest.timeout.connect(self._take)

    @property
    def columns(self) -> Columns:
        return self._table[: len(self.records)]

    @property
    def cursor(self) -> int:
        return min(self._cursor, len(self.records))

    @property
    def busy(self) -> bool:
        return self._rest.isActive()

    def update(self, records: Sequence[StepRecord], cursor: int) -> None:
        known = len(self.records)
        self._given, self._cursor = records, cursor
        if known and (len(records) < known or records[known - 1] is not self.records[-1]):
            # A new table too, since an export may still be drawing from the old one.
            self.records, self._table = [], np.zeros(0, _COLUMNS)
            self.replaced.emit()
        self._take()

    def _take(self) -> None:
        start = len(self.records)
        batch = self._given[start : start + BATCH]
        end = start + len(batch)
        if end > len(self._table):
            self._table = np.concatenate([self.columns, np.zeros(end, _COLUMNS)])
        self._table[start:end] = [_row(record) for record in batch]
        self.records += batch
        if end < len(self._given):
            self._rest.start()
        self.changed.emit()


def tested(record: StepRecord) -> LaneRecord | None:
    """The lane whose time and placement are shown where there is room for only one."""
    return record.b or record.a


def kernel_time(lane: LaneRecord | None) -> float:
    """NaN where the lane did not run the step here."""
    return lane.execution.timing.kernel if lane and lane.execution.placement is not Placement.SUPPLIED else math.nan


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
    return [*lines, record.note] if record.note else lines


def _magnitude(difference: Difference | None) -> float:
    if difference is None:
        return math.nan
    return math.inf if difference.nonfinite or difference.incomparable else difference.error


def _row(record: StepRecord) -> tuple[float, ...]:
    lane, placement = tested(record), -1
    if lane:
        placement = PLACEMENTS.index(Placement.FALLBACK if record.fell_back else lane.execution.placement)
    return (
        record.node.id,
        placement,
        record.suspect,
        record.node.static,
        kernel_time(record.a),
        kernel_time(record.b),
        _magnitude(record.local),
        _magnitude(record.accumulated),
        record.tolerance,
        sum(size_of(output) or 0 for output in lane.outputs if output) if lane else math.nan,
    )


def tested_times(steps: Columns) -> Floats:
    """Lane B's where there is one."""
    return np.where(np.isnan(steps["b"]), steps["a"], steps["b"])


def worst(steps: Columns) -> int:
    """The position of the one with the worst local error."""
    return int(np.lexsort((np.fmax(steps["local"], -1), steps["suspect"]))[-1])
