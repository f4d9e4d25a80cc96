"""The panel's requests to the worker."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from PySide6.QtCore import QObject, Signal

from onnxscope.debugger import Stepper
from onnxscope.tensors import Array
from onnxscope.tensors.planes import ALL, Planes
from onnxscope_app.gui.tensor.scene import Series
from onnxscope_app.gui.worker import Worker

T = TypeVar("T")


@dataclass(frozen=True)
class Patch:
    """The exact values of a few cells."""

    rows: range
    columns: range
    values: dict[Series, Array]

    @staticmethod
    def read(planes: Mapping[Series, Planes], rows: range, columns: range) -> Patch:
        part = slice(rows.start, rows.stop), slice(columns.start, columns.stop)
        return Patch(rows, columns, {series: each.cut(ALL, *part).numpy() for series, each in planes.items()})

    def covers(self, row: int, column: int) -> bool:
        return row in self.rows and column in self.columns

    def at(self, series: Series, row: int, column: int) -> list[Any]:
        """One value for each plane; none outside the patch, or past the edge of the smaller lane."""
        if series not in self.values or not self.covers(row, column):
            return []
        row, column = row - self.rows.start, column - self.columns.start
        return list(self.values[series][:, row : row + 1, column : column + 1].flat)


NO_PATCH = Patch(range(0), range(0), {})


class Reader(QObject):
    """Knows which requests are unanswered, and drops the answers to those that were cancelled."""

    failed = Signal(str)

    def __init__(self, worker: Worker, parent: QObject) -> None:
        super().__init__(parent)
        self._worker = worker
        self._serial = 0
        self._waiting: dict[str, tuple[int, int]] = {}
        """For each key, the first and the last request whose answers are wanted."""

    @property
    def busy(self) -> bool:
        return bool(self._waiting)

    def waiting(self, key: str) -> bool:
        return key in self._waiting

    def ask(self, key: str, read: Callable[[Stepper], T], done: Callable[[T], None]) -> None:
        """An answer that a newer request has overtaken still arrives, so that a dragged slider shows its way."""
        self._serial = serial = self._serial + 1
        self._waiting[key] = self._waiting.get(key, (serial,))[0], serial

        def answer(receive: Callable[[Any], None], result: object) -> None:
            if key in self._waiting and serial >= self._waiting[key][0]:
                if serial == self._waiting[key][1]:
                    del self._waiting[key]
                receive(result)

        self._worker.view(
            f"tensor {key}", read, lambda result: answer(done, result), lambda why: answer(self.failed.emit, why)
        )

    def cancel(self, *keys: str) -> None:
        """These, or else all."""
        for key in keys or list(self._waiting):
            self._waiting.pop(key, None)
