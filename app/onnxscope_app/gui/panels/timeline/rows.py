"""The node table's cells: how each column is written on the screen, and in a CSV file."""

import codecs
import csv
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PySide6.QtCore import QAbstractTableModel, QModelIndex, QObject, QPersistentModelIndex, QRect, Qt
from PySide6.QtGui import QColor, QPainter
from PySide6.QtWidgets import QStyle, QStyledItemDelegate, QStyleOptionViewItem

from onnxscope import text
from onnxscope.formats.files import writing
from onnxscope_app.gui.arrays import Floats, Ints
from onnxscope_app.gui.session.step_log import FALLBACK, PLACEMENTS
from onnxscope_app.gui.widgets import tooltip
from onnxscope_resources.theme import DARK

Index = QModelIndex | QPersistentModelIndex
Role = Qt.ItemDataRole
_ROOT = QModelIndex()


def _operations(count: float) -> str:
    power = min(int(math.log10(max(count, 1) * 1.0005)) // 3, 4)
    return f"{count / 1000**power:.3g} {' kMGT'[power]}".rstrip()


@dataclass(frozen=True)
class Column:
    title: str
    field: str
    """Its heading in a CSV file, with the unit."""
    width: int
    write: Callable[[float], str] | None = None
    """None for a column of text."""
    help: str = ""


COLUMNS = {
    "id": Column("#", "id", 58, "{:.0f}".format),
    "name": Column("Name", "name", 200),
    "op": Column("Operator", "operator", 144),
    "nodes": Column("Nodes", "nodes", 70, "{:,.0f}".format),
    "placement": Column("Placement", "placement", 96, help="In lane B if there is one. Of several, a fallback shows."),
    "a": Column("A time", "a_seconds", 94, text.duration, "Kernel time, without compiling and transfers"),
    "b": Column("B time", "b_seconds", 94, text.duration, "Kernel time, without compiling and transfers"),
    "ratio": Column(
        "B / A", "b_over_a", 76, lambda ratio: f"{ratio:,.{2 if ratio < 10 else 0}f}×", "Of the two times beside it"
    ),
    "a_share": Column("A share", "a_share", 94, "{:.1%}".format, "Of the time of all nodes"),
    "b_share": Column("B share", "b_share", 94, "{:.1%}".format, "Of the time of all nodes"),
    "a_spread": Column("A spread", "a_spread_seconds", 94, text.duration, "The interquartile range of the runs"),
    "b_spread": Column("B spread", "b_spread_seconds", 94, text.duration, "The interquartile range of the runs"),
    "flops": Column("FLOPs", "flops", 76, _operations, "Worked out from the shapes. A multiply-add counts as two."),
    "bytes": Column("Bytes", "bytes", 78, lambda size: text.size(int(size)), "Inputs read and results written, once"),
    "local": Column("Local error", "local_error", 116, text.error, "What the node itself adds"),
    "accumulated": Column("Accumulated", "accumulated_error", 116, text.error, "B against A, each on its own results"),
}


@dataclass(frozen=True, eq=False)
class Sheet:
    columns: list[str]
    rows: Ints
    """The groups that are shown, in order."""
    numbers: Mapping[str, Floats]
    """By column and group."""
    words: Mapping[str, Callable[[int], str]]
    """For the columns of text, and for errors that are no number."""
    order: tuple[str, bool]
    """The column that it is sorted by, and whether downwards."""
    notes: Mapping[str, str]
    """What to say of a column in place of its usual help."""
    runs: Mapping[str, int]
    """For each lane that was profiled, of how many runs its times are the medians."""

    def title(self, column: str) -> str:
        if (lane := _lane(column)) is None:
            return COLUMNS[column].title
        return f"{COLUMNS[column].title}\n{f'median of {self.runs[lane]}' if lane in self.runs else 'one run'}"

    def field(self, column: str) -> str:
        return COLUMNS[column].field.replace("_", "_profile_", int(_lane(column) in self.runs))

    def text(self, column: str, group: int) -> str:
        value = float(self.numbers[column][group])
        if math.isnan(value):
            return "–"
        if column == "placement":
            return str(PLACEMENTS[int(value)])
        write = COLUMNS[column].write
        return write(value) if write and math.isfinite(value) else self.words[column](group)

    def save(self, path: Path) -> None:
        """Numbers go in full and in base units, and an unknown one is left empty."""
        cells = [
            map(_number, self.numbers[column][self.rows].tolist())
            if COLUMNS[column].write
            else [_as_text(self.text(column, group)) for group in self.rows]
            for column in self.columns
        ]
        with writing(path) as file:
            writer = csv.writer(codecs.getwriter("utf-8-sig")(file))
            writer.writerow(map(self.field, self.columns))
            writer.writerows(zip(*cells, strict=True))


EMPTY = Sheet([], np.zeros(0, np.intp), {}, {}, ("", False), {}, {})


def _lane(column: str) -> str | None:
    return column[0] if column.partition("_")[0] in ("a", "b") else None


def _number(value: float) -> str:
    return "" if math.isnan(value) else repr(value).removesuffix(".0")


def _as_text(words: str) -> str:
    """A leading apostrophe keeps a spreadsheet from taking a name for a formula."""
    return f"'{words}" if words.lstrip().startswith(("=", "+", "-", "@")) or words[:1].isspace() else words


class Rows(QAbstractTableModel):
    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.sheet = EMPTY

    def show(self, sheet: Sheet) -> None:
        self.beginResetModel()
        self.sheet = sheet
        self.endResetModel()

    def rowCount(self, parent: Index = _ROOT) -> int:
        return 0 if parent.isValid() else len(self.sheet.rows)

    def columnCount(self, parent: Index = _ROOT) -> int:
        return 0 if parent.isValid() else len(self.sheet.columns)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = Role.DisplayRole) -> object:
        if orientation != Qt.Orientation.Horizontal or section >= len(self.sheet.columns):
            return None
        name, (sorted_by, downwards) = self.sheet.columns[section], self.sheet.order
        answers: dict[int, object] = {
            Role.DisplayRole: ("▾ " if downwards else "▴ ") * (name == sorted_by) + self.sheet.title(name),
            Role.ToolTipRole: tooltip(self.sheet.notes.get(name, COLUMNS[name].help)),
            Role.TextAlignmentRole: _alignment(name),
        }
        return answers.get(role)

    def data(self, index: Index, role: int = Role.DisplayRole) -> object:
        column, group = self.sheet.columns[index.column()], int(self.sheet.rows[index.row()])
        if role == Role.DisplayRole:
            return self.sheet.text(column, group)
        return tooltip(self.sheet.text(column, group)) if role == Role.ToolTipRole and column == "name" else None


class Cells(QStyledItemDelegate):
    """One call for each cell. The usual delegate makes eight, and each waits for the worker to give up the GIL."""

    def __init__(self, rows: Rows) -> None:
        super().__init__(rows)
        self.theme = DARK
        self._rows = rows

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        sheet, theme = self._rows.sheet, self.theme
        column, group, rect = sheet.columns[index.column()], int(sheet.rows[index.row()]), option.rect
        if option.state & QStyle.StateFlag.State_Selected:
            painter.fillRect(rect, QColor(theme.selected))
        rect = rect.adjusted(7, 0, -7, 0)
        if column.endswith("share") and (bar := sheet.numbers[column][group] * rect.width()) >= 3:
            painter.fillRect(QRect(rect.left(), rect.bottom() - 1, int(bar), 2), QColor(theme.muted))
        words = sheet.text(column, group) + " (edited)" * bool(column == "name" and sheet.numbers["edited"][group] > 0)
        # Long names begin alike, and differ in the scopes towards their ends.
        cut = Qt.TextElideMode.ElideLeft if column == "name" else Qt.TextElideMode.ElideMiddle
        words = option.fontMetrics.elidedText(words, cut, rect.width())
        painter.setPen(QColor(self._colour(column, group)))
        painter.drawText(rect, _alignment(column) | Qt.TextFlag.TextSingleLine, words)

    def _colour(self, column: str, group: int) -> str:
        numbers, theme = self._rows.sheet.numbers, self.theme
        value = numbers[column][group]
        if (column in ("name", "local") and numbers["suspect"][group] > 0) or math.isinf(value):
            return theme.bad
        if column == "placement" and value == FALLBACK:
            return theme.warning
        if column == "id" or math.isnan(value):
            return theme.muted
        return {"a": theme.a, "b": theme.b}.get(_lane(column) or "", theme.text)


def _alignment(column: str) -> Qt.AlignmentFlag:
    return Qt.AlignmentFlag.AlignVCenter | (
        Qt.AlignmentFlag.AlignRight if COLUMNS[column].write else Qt.AlignmentFlag.AlignLeft
    )
