"""The plane as numbers or text, read a patch at a time."""

from typing import Any

from PySide6.QtCore import QAbstractTableModel, QModelIndex, QPersistentModelIndex, Qt, Signal
from PySide6.QtGui import QColor, QPainter
from PySide6.QtWidgets import QAbstractItemView, QStyledItemDelegate, QStyleOptionViewItem, QTableView

from onnxscope_app.gui.panels.tensor.look import Look, symbol, written
from onnxscope_app.gui.panels.tensor.patch import NO_PATCH, Patch, ReadPatch
from onnxscope_app.gui.panels.tensor.scene import Series, ShownPlane
from onnxscope_app.gui.session.worker import Worker

Index = QModelIndex | QPersistentModelIndex
_ROOT = QModelIndex()
_REACH = 64, 24
"""Rows and columns read on each side of a cell that is wanted: more than a screen holds."""


class _ReadCells(ReadPatch): ...


class Cells(QAbstractTableModel):
    """A cell has a line for each lane. A single row is listed downwards, with a column for each lane."""

    def __init__(self, worker: Worker) -> None:
        super().__init__()
        self.scene: ShownPlane | None = None
        self.look = Look()
        self._worker = worker
        self._patch = self._wanted = NO_PATCH

    @property
    def listed(self) -> bool:
        return bool(self.scene and self.scene.extent[0] == 1)

    def present(self, scene: ShownPlane | None) -> None:
        self._worker.forget(_ReadCells)
        self.beginResetModel()
        self.scene, self._patch, self._wanted = scene, NO_PATCH, NO_PATCH
        self.endResetModel()

    def cell(self, index: Index) -> tuple[int, int]:
        return (0, index.row()) if self.listed else (index.row(), index.column())

    def series(self, column: int) -> list[Series]:
        assert self.scene
        return [list(self.scene.planes)[column]] if self.listed else [*self.scene.subject.sides]

    def rowCount(self, parent: Index = _ROOT) -> int:
        return self.scene.extent[self.listed] if self.scene else 0

    def columnCount(self, parent: Index = _ROOT) -> int:
        return 0 if not self.scene else len(self.scene.planes) if self.listed else self.scene.extent[1]

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        if role != Qt.ItemDataRole.DisplayRole or not self.scene:
            return None
        lanes = self.listed and orientation == Qt.Orientation.Horizontal
        return symbol(self.scene, self.series(section)[0]) if lanes else str(section)

    def data(self, index: Index, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        """The user role has the text and the colour of each line."""
        if role != Qt.ItemDataRole.UserRole:
            return None
        cell, lines = self.cell(index), []
        if not self._wanted.covers(*cell):
            self._fetch(cell)
        for series in self.series(index.column()):
            words = "".join(map(written, self._patch.at(series, *cell)[:1]))
            odd = self.scene and self.scene.pictures and words in ("NaN", "+inf", "-inf")
            lines.append((words, self.look.theme.bad if odd else self.look.ink(series)))
        return lines

    def _fetch(self, cell: tuple[int, int]) -> None:
        assert self.scene
        reach = _REACH[::-1] if self.listed else _REACH
        rows, columns = (range(max(at - far, 0), at + far) for at, far in zip(cell, reach, strict=True))
        self._wanted = Patch(rows, columns, {})
        self._worker.ask(_ReadCells(self.scene, rows, columns), self._show)

    def _show(self, patch: Patch) -> None:
        self._patch = patch
        self.dataChanged.emit(self.index(0, 0), self.index(self.rowCount() - 1, self.columnCount() - 1))


class _Lines(QStyledItemDelegate):
    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        super().paint(painter, option, index)
        lines, metrics = index.data(Qt.ItemDataRole.UserRole), painter.fontMetrics()
        area = option.rect.adjusted(6, 2, -6, -2)
        area.setHeight(area.height() // len(lines))
        for words, ink in lines:
            painter.setPen(QColor(ink))
            fitting = metrics.elidedText(words, Qt.TextElideMode.ElideRight, area.width())
            painter.drawText(area, Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter, fitting)
            area.translate(0, area.height())


class Table(QTableView):
    opened = Signal(str, int, int)
    """A double click: the lane, row and column."""
    picked = Signal(int, int)

    def __init__(self, worker: Worker) -> None:
        super().__init__()
        self.cells = Cells(worker)
        self._marked: tuple[int, int] | None = None
        self.setModel(self.cells)
        self.setItemDelegate(_Lines(self))
        self.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)
        self.doubleClicked.connect(self._open)
        self.clicked.connect(lambda index: self.picked.emit(*self.cells.cell(index)))

    def present(self, scene: ShownPlane | None, look: Look, marked: tuple[int, int] | None = None) -> None:
        cells, metrics = self.cells, self.fontMetrics()
        cells.look, self._marked = look, marked
        if scene is not cells.scene:
            cells.present(scene)
            if scene:
                widest = "-0.000123456789" if scene.pictures else "a phrase of a few words, or so"
                self.horizontalHeader().setDefaultSectionSize(metrics.horizontalAdvance(widest) + 12)
                self.verticalHeader().setDefaultSectionSize(len(cells.series(0)) * metrics.height() + 8)
                self.close_in()
        self.viewport().update()

    def close_in(self) -> None:
        if self._marked:
            row, column = self._marked
            index = self.cells.index(column, 0) if self.cells.listed else self.cells.index(row, column)
            self.setCurrentIndex(index)
            self.scrollTo(index, QAbstractItemView.ScrollHint.PositionAtCenter)

    def _open(self, index: QModelIndex) -> None:
        self.opened.emit("a" if self.cells.series(index.column())[-1] == "a" else "b", *self.cells.cell(index))
