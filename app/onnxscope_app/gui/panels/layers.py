"""The blocks that a model repeats, as a grid of error or time: a row for each layer, a column for each operator."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from PySide6.QtCore import QAbstractTableModel, QModelIndex, QPersistentModelIndex, Qt, Signal
from PySide6.QtGui import QColor, QShowEvent
from PySide6.QtWidgets import QAbstractItemView, QComboBox, QHeaderView, QTableView, QVBoxLayout, QWidget

from onnxscope import text
from onnxscope.analysis.blocks import Grid, grids
from onnxscope.model import Model, Node
from onnxscope_app.gui.session.mirror import Mirror
from onnxscope_app.gui.session.requests import Engine, Query
from onnxscope_app.gui.session.step_log import Columns
from onnxscope_app.gui.widgets import Label, blend, current_theme, row, tooltip

Index = QModelIndex | QPersistentModelIndex
_Role, _ROOT = Qt.ItemDataRole, QModelIndex()


@dataclass(frozen=True)
class Measure:
    column: str
    combine: np.ufunc
    """Over the steps of a node in a loop."""
    write: Callable[[float], str]
    tone: str
    decades: float
    """How far below the largest value the colour fades out."""


MEASURES = {
    "Local error": Measure("local", np.fmax, text.error, "warning", 3),
    "Accumulated error": Measure("accumulated", np.fmax, text.error, "warning", 3),
    "Time in A": Measure("a", np.add, text.duration, "a", 2),
    "Time in B": Measure("b", np.add, text.duration, "b", 2),
}


class LayersPanel(QWidget):
    selected = Signal(object, object)

    def __init__(self, run: Mirror) -> None:
        super().__init__()
        self._run = run
        self._model: Model | None = None
        self._grids: list[Grid] = []
        self.measure, self.family, self.message = QComboBox(), QComboBox(), Label(tone="muted", wrap=True)
        self.view, self.cells = QTableView(), _Cells(self)
        self.measure.addItems(list(MEASURES))
        self.family.setMaximumWidth(220)
        self.message.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.view.setModel(self.cells)
        self.view.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)
        self.view.setStyleSheet("QTableView, QHeaderView::section { font-size: 11px; padding: 0 3px }")
        self.view.setMinimumHeight(60)
        for header, size in ((self.view.horizontalHeader(), 72), (self.view.verticalHeader(), 17)):
            header.setMinimumSectionSize(size)
            header.setDefaultSectionSize(size)
            header.setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
        self.view.horizontalHeader().setMinimumHeight(32)
        controls, layout = QVBoxLayout(), row(self.view, self.message)
        for box in (self.measure, self.family):
            controls.addWidget(box)
            box.currentIndexChanged.connect(self.refresh)
        controls.addStretch()
        layout.addLayout(controls)
        for place in (0, 1):
            layout.setStretch(place, 1)
        layout.setContentsMargins(8, 2, 10, 0)
        self.setLayout(layout)
        self.setFocusProxy(self.view)
        self.view.selectionModel().selectionChanged.connect(self._choose)
        for signal in (run.loaded, run.moved):
            signal.connect(self.refresh)

    def showEvent(self, event: QShowEvent) -> None:
        self.refresh()

    def refresh(self) -> None:
        if not self.isVisible():
            return
        if (model := self._run.model) is not self._model:
            self._model, self._grids = model, []
            self._run.worker.forget(FindGrids)
            if model:
                self._run.worker.ask(FindGrids(model), self._adopt)
        grid = self._grids[max(self.family.currentIndex(), 0)] if self._grids else None
        self.message.setText("No block of this model repeats." if model else "")
        for widget, shown in ((self.view, grid), (self.message, not grid), (self.family, self._grids[1:])):
            widget.setVisible(bool(shown))
        self.cells.present(
            grid, MEASURES[self.measure.currentText()], self._run.log.columns, len(model.nodes) if model else 0
        )

    def _adopt(self, found: list[Grid]) -> None:
        self._grids = found
        self.family.clear()
        self.family.addItems([grid.name for grid in found])
        self.refresh()

    def _choose(self) -> None:
        """Not the current cell, which Qt moves to the first as the tab takes the focus."""
        for node in filter(None, map(self.cells.node, self.view.selectedIndexes())):
            self.selected.emit(node, None)


@dataclass(frozen=True)
class FindGrids(Query[list[Grid]]):
    model: Model

    def perform(self, engine: Engine) -> list[Grid]:
        return grids(self.model)


class _Cells(QAbstractTableModel):
    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.grid: Grid | None = None

    def present(self, grid: Grid | None, measure: Measure, steps: Columns, nodes: int) -> None:
        known = steps[~np.isnan(steps[measure.column])]
        self._measure, self._values = measure, np.full(nodes, np.nan)
        self._values[known["node"]] = 0
        measure.combine.at(self._values, known["node"], known[measure.column])
        self._suspects, self._edited = (set(steps["node"][steps[flag]].tolist()) for flag in ("suspect", "edited"))
        shown = self._values[[node.id for node in grid.cells.values()]] if grid else np.zeros(0)
        self._largest = float(shown[np.isfinite(shown)].max(initial=0))
        if grid is not self.grid:
            self.beginResetModel()
            self.grid = grid
            self.endResetModel()
        elif grid:
            self.dataChanged.emit(self.index(0, 0), self.index(len(grid.rows) - 1, len(grid.columns) - 1))

    def node(self, index: Index) -> Node | None:
        return self.grid.cells.get((index.row(), index.column())) if self.grid else None

    def rowCount(self, parent: Index = _ROOT) -> int:
        return len(self.grid.rows) if self.grid else 0

    def columnCount(self, parent: Index = _ROOT) -> int:
        return len(self.grid.columns) if self.grid else 0

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = _Role.DisplayRole) -> Any:
        if not self.grid or role not in (_Role.DisplayRole, _Role.ToolTipRole):
            return None
        if orientation == Qt.Orientation.Vertical:
            name = self.grid.rows[section]
            return tooltip(name) if role == _Role.ToolTipRole else "/".join(name.split("/")[-2:])[-24:]
        scope, op, _ = self.grid.columns[section]
        short = f"{scope.rpartition('/')[2][:10]}\n{op.replace('Normalization', 'Norm')[:9]}"
        return tooltip(f"{scope}/{op}".lstrip("/")) if role == _Role.ToolTipRole else short

    def data(self, index: Index, role: int = _Role.DisplayRole) -> Any:
        if not (node := self.node(index)):
            return None
        value, measure, theme = float(self._values[node.id]), self._measure, current_theme()
        words = "–" if math.isnan(value) else "NaN/inf" if math.isinf(value) else measure.write(value)
        match role:
            case _Role.DisplayRole:
                return f"✎ {words}" if node.id in self._edited else words
            case _Role.ToolTipRole:
                return tooltip(f"{node}{', edited' * (node.id in self._edited)}: {words}")
            case _Role.TextAlignmentRole:
                return int(Qt.AlignmentFlag.AlignCenter)
            case _Role.BackgroundRole if math.isinf(value) or (node.id in self._suspects and measure.column == "local"):
                return QColor(blend(theme.panel, theme.bad, 0.7))
            case _Role.BackgroundRole if value > 0:
                strength = max(1 + math.log10(value / self._largest) / measure.decades, 0)
                return QColor(blend(theme.panel, getattr(theme, measure.tone), 0.55 * strength**2))
        return None
