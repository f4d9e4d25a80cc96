"""A read-only table over any sequence. Only the rows in view are ever formatted."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from PySide6.QtCore import QAbstractTableModel, QModelIndex, QPersistentModelIndex, Qt, Signal
from PySide6.QtGui import QColor, QContextMenuEvent, QKeyEvent, QPainter, QPaintEvent, QShowEvent
from PySide6.QtWidgets import QHBoxLayout, QMenu, QTreeView, QVBoxLayout, QWidget

from onnxscope_app.gui.widgets import copy, current_theme, tooltip

Row = TypeVar("Row")
Index = QModelIndex | QPersistentModelIndex
_Role = Qt.ItemDataRole
_ROOT = QModelIndex()


@dataclass(frozen=True)
class Column(Generic[Row]):
    title: str
    text: Callable[[Row], str]
    width: int = 12
    """In characters. The last column takes whatever is left."""
    tone: Callable[[Row], str] | None = None
    """The name of a theme's colour, or nothing."""
    numeric: bool = False
    checked: Callable[[Row], bool] | None = None


class Table(QTreeView, Generic[Row]):
    chosen = Signal(int)
    """The user has clicked a row, or has walked to it with the keys."""
    toggled = Signal(int)

    def __init__(self, columns: Sequence[Column[Row]], empty: str = "") -> None:
        super().__init__(rootIsDecorated=False, uniformRowHeights=True, allColumnsShowFocus=True)
        self.empty = empty
        """What to say when there are no rows."""
        self.rows: Sequence[Row] = ()
        self._model = _Model(columns, self)
        self.setModel(self._model)
        self.setMinimumHeight(60)
        self.setHeaderHidden(True)
        self.setTextElideMode(Qt.TextElideMode.ElideRight)
        for position, column in enumerate(columns):
            self.setColumnWidth(position, column.width * self.fontMetrics().horizontalAdvance("0") + 16)
        self.clicked.connect(self._choose)

    @property
    def current(self) -> Row | None:
        selected = self.selectionModel().selectedRows()
        return self.rows[selected[0].row()] if selected else None

    def show_rows(self, rows: Sequence[Row]) -> None:
        if rows != self.rows:
            scrolled = self.verticalScrollBar().value()
            self._model.beginResetModel()
            self.rows = self._model.rows = rows
            self._model.endResetModel()
            self.setHeaderHidden(not rows)
            self.doItemsLayout()
            self.verticalScrollBar().setValue(scrolled)
        self.viewport().update()

    def highlight(self, row: int) -> None:
        self.setCurrentIndex(self._model.index(row, 0))

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        """The table's own actions are about whatever its row leads to."""
        if (index := self.currentIndex()).isValid():
            self._choose(index)
            words = "\t".join(index.siblingAtColumn(column).data() for column in range(self._model.columnCount()))
            menu = QMenu(self)
            menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
            menu.addAction("Copy the row", lambda: copy(words.strip()))
            menu.addActions(self.actions())
            menu.popup(event.globalPos())

    def keyPressEvent(self, event: QKeyEvent) -> None:
        before = self.currentIndex().row()
        super().keyPressEvent(event)
        if self.currentIndex().row() != before:
            self._choose(self.currentIndex())

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        if not self.rows:
            with QPainter(self.viewport()) as painter:
                painter.setPen(QColor(current_theme().muted))
                flags = Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap
                painter.drawText(self.viewport().rect().adjusted(16, 0, -16, 0), flags, self.empty)

    def _choose(self, index: QModelIndex) -> None:
        if index.isValid():
            self.chosen.emit(index.row())


class LazyPanel(QWidget):
    """Is filled only while it is on show, since its rows can be many."""

    def fill(self) -> None:
        raise NotImplementedError

    def refresh(self) -> None:
        if self.isVisible():
            self.fill()

    def showEvent(self, event: QShowEvent) -> None:
        self.fill()


def beside(table: QWidget, *buttons: QWidget) -> QHBoxLayout:
    """A table with a column of buttons on its right: the bottom dock has width to spare, and no height."""
    column = QVBoxLayout()
    column.setSpacing(5)
    for button in buttons:
        column.addWidget(button)
    column.addStretch()
    layout = QHBoxLayout()
    layout.setContentsMargins(8, 0, 10, 0)
    layout.addWidget(table, 1)
    layout.addLayout(column)
    return layout


class _Model(QAbstractTableModel):
    def __init__(self, columns: Sequence[Column[Any]], table: Table[Any]) -> None:
        super().__init__(table)
        self.rows: Sequence[Any] = ()
        self._columns = columns
        self._toggled = table.toggled

    def rowCount(self, parent: Index = _ROOT) -> int:
        return 0 if parent.isValid() else len(self.rows)

    def columnCount(self, parent: Index = _ROOT) -> int:
        return len(self._columns)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = _Role.DisplayRole) -> Any:
        column = self._columns[section]
        return {_Role.DisplayRole: column.title, _Role.TextAlignmentRole: _alignment(column)}.get(_Role(role))

    def flags(self, index: Index) -> Qt.ItemFlag:
        checkable = index.isValid() and self._columns[index.column()].checked
        return super().flags(index) | (Qt.ItemFlag.ItemIsUserCheckable if checkable else Qt.ItemFlag.NoItemFlags)

    def data(self, index: Index, role: int = _Role.DisplayRole) -> Any:
        column, row = self._columns[index.column()], self.rows[index.row()]
        match role:
            case _Role.DisplayRole:
                return column.text(row)
            case _Role.ToolTipRole:
                return tooltip(column.text(row))
            case _Role.TextAlignmentRole:
                return _alignment(column)
            case _Role.ForegroundRole if column.tone and (tone := column.tone(row)):
                return QColor(getattr(current_theme(), tone))
            case _Role.CheckStateRole if column.checked:
                return Qt.CheckState.Checked if column.checked(row) else Qt.CheckState.Unchecked
        return None

    def setData(self, index: Index, value: Any, role: int = _Role.EditRole) -> bool:
        self._toggled.emit(index.row())
        return True


def _alignment(column: Column[Any]) -> int:
    side = Qt.AlignmentFlag.AlignRight if column.numeric else Qt.AlignmentFlag.AlignLeft
    return int(side | Qt.AlignmentFlag.AlignVCenter)
