"""Reads the exact values of a few cells."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from onnxscope.tensors import Array
from onnxscope.tensors.planes import ALL
from onnxscope_app.gui.panels.tensor.scene import Series, ShownPlane
from onnxscope_app.gui.session.requests import Engine, Read


@dataclass(frozen=True)
class Patch:
    rows: range
    columns: range
    values: dict[Series, Array]

    def covers(self, row: int, column: int) -> bool:
        return row in self.rows and column in self.columns

    def at(self, series: Series, row: int, column: int) -> list[Any]:
        """One value for each plane; none outside the patch, or past the edge of the smaller lane."""
        if series not in self.values or not self.covers(row, column):
            return []
        row, column = row - self.rows.start, column - self.columns.start
        return list(self.values[series][:, row : row + 1, column : column + 1].flat)


NO_PATCH = Patch(range(0), range(0), {})


@dataclass(frozen=True)
class ReadPatch(Read[Patch]):
    """Each view has a subclass, so that none supersedes another's."""

    progressive = True
    scene: ShownPlane
    rows: range
    columns: range

    def perform(self, engine: Engine) -> Patch:
        part = slice(self.rows.start, self.rows.stop), slice(self.columns.start, self.columns.stop)
        values = {series: each.cut(ALL, *part).numpy() for series, each in self.scene.planes.items()}
        return Patch(self.rows, self.columns, values)
