"""The node table: sorted by any column, filtered by text, and grouped by operator or scope."""

from functools import partial
from pathlib import Path

import numpy as np
from PySide6.QtCore import QModelIndex, QTimer, Signal
from PySide6.QtGui import QAction, QActionGroup, QResizeEvent, QShowEvent
from PySide6.QtWidgets import QLineEdit, QMenu, QTableView, QVBoxLayout, QWidget

from onnxscope import text
from onnxscope.errors import InputError
from onnxscope.model import Node
from onnxscope_app.gui.arrays import Flags
from onnxscope_app.gui.dialogs.common import choose_file, tell
from onnxscope_app.gui.panels.timeline.rows import COLUMNS, EMPTY, Cells, Rows, Sheet
from onnxscope_app.gui.panels.timeline.totals import BY_OPERATOR, GROUPINGS, UNGROUPED, Groups, group, total
from onnxscope_app.gui.session.mirror import Mirror
from onnxscope_app.gui.session.step_log import worst
from onnxscope_app.gui.widgets import Chip, ElidedLabel, caption, row
from onnxscope_resources.theme import Theme

REFRESH_MS = 250


class NodeTable(QWidget):
    selected = Signal(object, object)

    def __init__(self, run: Mirror) -> None:
        super().__init__()
        self._run = run
        self.rows = Rows(self)
        self._cells = Cells(self.rows)
        self.view = QTableView()
        self.filter = QLineEdit(placeholderText="Filter by name or operator", clearButtonEnabled=True)
        self.summary = ElidedLabel(tone="muted")
        self._due = QTimer(self, interval=REFRESH_MS, singleShot=True)
        self._grouping = UNGROUPED
        self._order = "id", False
        """The column to sort by, and whether downwards."""
        self._steering = False
        """The current row is being set by code, not by the user."""
        self._build_view()
        self._build_controls()
        self._due.timeout.connect(self._refresh_if_shown)
        run.loaded.connect(self._show_model)
        run.started.connect(self._refresh_if_shown)
        run.moved.connect(self._schedule)
        run.profiled.connect(self._show_profile)
        self._show_model()

    @property
    def busy(self) -> bool:
        return self._due.isActive() and self.isVisible()

    def commands(self) -> list[QAction]:
        return self._commands

    def set_theme(self, theme: Theme) -> None:
        self._cells.theme = theme
        self.view.viewport().update()

    def _show_model(self) -> None:
        self._model = model = self._run.model
        self._listed: list[Node] | None = None
        self._groups: dict[str, Groups] = {}
        self._wanted: Flags | None = None
        self._within: tuple[str, int] | None = None
        """The grouping and the group that the user has opened."""
        self._selection: Node | None = None
        self.rows.show(EMPTY)
        for command in self._commands:
            command.setEnabled(model is not None)
        self._refresh_if_shown()

    def _show_profile(self) -> None:
        self._order = max(self._run.profiles), True
        self._refresh_if_shown()

    def select(self, node: Node | None, step: int | None = None) -> None:
        if node is not self._selection:
            self._selection = node
            self._mark_selection(scroll=True)

    def export(self, path: Path | str) -> None:
        """The rows as they are filtered, grouped and sorted. Raises InputError."""
        self._sheet().save(Path(path))

    def showEvent(self, event: QShowEvent) -> None:
        self._refresh_if_shown()
        self._mark_selection(scroll=True)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._stretch_names()

    def _stretch_names(self) -> None:
        """Names take the spare width. Qt's own stretching would squeeze them to nothing in a narrow dock."""
        if columns := self.rows.sheet.columns:
            header, place = self.view.horizontalHeader(), columns.index("name")
            spare = self.width() - self.view.verticalScrollBar().sizeHint().width() - header.length() - 2
            header.resizeSection(place, max(header.sectionSize(place) + spare, COLUMNS["name"].width))

    def _build_view(self) -> None:
        view, header = self.view, self.view.horizontalHeader()
        view.setModel(self.rows)
        view.setAccessibleName("Node table")
        view.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        view.setSelectionMode(QTableView.SelectionMode.SingleSelection)
        view.setItemDelegate(self._cells)
        view.setHorizontalScrollMode(QTableView.ScrollMode.ScrollPerPixel)
        view.setTabKeyNavigation(False)
        view.setShowGrid(False)
        view.verticalHeader().hide()
        view.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 6)
        view.selectionModel().currentRowChanged.connect(self._choose)
        view.activated.connect(self._open_group)
        header.setHighlightSections(False)
        header.sectionClicked.connect(self._sort_by)

    def _build_controls(self) -> None:
        groupings = QMenu("&Group node table by", self)
        self._groupings = QActionGroup(self)
        for grouping in GROUPINGS:
            action = groupings.addAction(grouping.capitalize(), partial(self._group_by, grouping))
            action.setCheckable(True)
            self._groupings.addAction(action)
        export = QAction("Export node table as CSV…", self, iconText="Export CSV…")
        export.triggered.connect(self._ask_where)
        self._commands = [groupings.menuAction(), export]
        self._group_chip = Chip(menu=groupings)
        self._back = Chip(clicked=lambda: self._group_by(self._within[0] if self._within else UNGROUPED))
        self._back.setMaximumWidth(320)
        self.filter.setFixedWidth(210)
        self.filter.textChanged.connect(self._refilter)
        controls = row(self.filter, self._group_chip, self._back, self.summary, Chip(export))
        controls.setStretchFactor(self.summary, 1)
        controls.setContentsMargins(10, 2, 10, 0)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(2)
        layout.addLayout(controls)
        layout.addWidget(self.view)

    # From steps to rows

    @property
    def _nodes(self) -> list[Node]:
        """Listed by id. An id that no node has gets no steps, so that any node can stand in for it."""
        if self._listed is None:
            nodes = self._model.nodes if self._model else {}
            self._listed = [nodes.get(number) or nodes[0] for number in range(max(nodes, default=-1) + 1)]
        return self._listed

    def _schedule(self) -> None:
        if not self._due.isActive():
            self._due.start()

    def _grouped(self, grouping: str) -> Groups:
        if grouping not in self._groups:
            self._groups[grouping] = group(self._nodes, grouping)
        return self._groups[grouping]

    def _filtered(self) -> Flags:
        if self._wanted is None:
            self._wanted = np.array([not node.is_constant for node in self._nodes], bool)
            for word in self.filter.text().lower().split():
                self._wanted &= np.array([word in f"{node.name} {node.op}".lower() for node in self._nodes], bool)
            if self._within:
                self._wanted &= self._grouped(self._within[0]).of_node == self._within[1]
        return self._wanted

    def _sheet(self) -> Sheet:
        groups, profiles = self._grouped(self._grouping), self._run.profiles
        numbers = total(groups, self._filtered(), self._run.log.columns, profiles)
        numbers["id"] = numbers["name"] = numbers["op"] = np.arange(len(groups.names), dtype=float)
        hidden = {"nodes"} if self._grouping == UNGROUPED else {"id", "op"}
        hidden |= {"b", "b_share", "ratio", "local", "accumulated"} if not self._run.compares else set()
        hidden |= {f"{lane}_spread" for lane in ("a", "b") if lane not in profiles}
        if self._order[0] in hidden:
            self._order = ("id", False) if self._grouping == UNGROUPED else ("b" if self._run.compares else "a", True)
        column, downwards = self._order
        keys = numbers[column]
        if column in ("name", "op"):
            named = groups if column == "name" else self._grouped(BY_OPERATOR)
            keys = (named.alphabetical if column == "name" else named.alphabetical[named.of_node]).astype(float)
        rows = np.flatnonzero(numbers["nodes"])
        rows = rows[np.argsort(-keys[rows] if downwards else keys[rows], kind="stable")]
        notes: dict[str, str] = {name: f"{label}. {COLUMNS[name].help}" for name, label in self._run.labels.items()}
        notes |= {lane: f"Kernel time on {profile.backend}: {profile.device}" for lane, profile in profiles.items()}
        runs: dict[str, int] = {lane: len(profile.walls) for lane, profile in profiles.items()}
        words = {"name": groups.names.__getitem__, "op": lambda node: self._nodes[node].kind}
        words |= {error: partial(self._error_in_words, groups, error) for error in ("local", "accumulated")}
        return Sheet([name for name in COLUMNS if name not in hidden], rows, numbers, words, self._order, notes, runs)

    def _error_in_words(self, groups: Groups, error: str, group: int) -> str:
        steps = self._run.log.columns
        own = (groups.of_node[steps["node"]] == group) & self._filtered()[steps["node"]] & np.isinf(steps[error])
        return str(getattr(self._run.log.records[own.argmax()], error)) if own.any() else ""

    def _refresh_if_shown(self) -> None:
        if self.isVisible():
            self._refresh()

    def _refresh(self) -> None:
        sheet, header = self._sheet(), self.view.horizontalHeader()
        same_columns = sheet.columns == self.rows.sheet.columns
        self.rows.show(sheet)
        for place, name in enumerate(() if same_columns else sheet.columns):
            header.resizeSection(place, COLUMNS[name].width * self.fontMetrics().height() // 15)
        if not same_columns:
            self._stretch_names()
        self._mark_selection(scroll=False)
        self._group_chip.setText(f"Group: {self._grouping}")
        self._groupings.actions()[list(GROUPINGS).index(self._grouping)].setChecked(True)
        self._back.setVisible(self._within is not None)
        if self._within:
            self._back.setText(caption(f"Only {self._grouped(self._within[0]).names[self._within[1]]}  ×"))
        self.summary.setText(self._summed_up(sheet))

    def _summed_up(self, sheet: Sheet) -> str:
        if not (self._run.log.records or self._run.profiles):
            return "Nodes appear here as they run." if self._model else ""
        parts = [text.count(int(np.nansum(sheet.numbers["nodes"])), "node")]
        for lane, label in self._run.labels.items():
            if np.isfinite(times := sheet.numbers[lane]).any():
                share = f" ({np.nansum(sheet.numbers[f'{lane}_share']):.1%})" * bool(self._within or self.filter.text())
                how = "profiled" if lane in sheet.runs else "one run"
                parts.append(f"{lane.upper()} {label} {text.duration(np.nansum(times))}{share}, {how}")
        if self._grouping != UNGROUPED:
            parts.append("double-click a group to see its nodes")
        return " · ".join(parts)

    def _mark_selection(self, scroll: bool) -> None:
        if not (self.isVisible() and len(self.rows.sheet.rows)):
            return
        own = self._grouped(self._grouping).of_node[self._selection.id] if self._selection else -1
        places = np.flatnonzero(self.rows.sheet.rows == own)
        self._steering = True
        self.view.setAutoScroll(scroll)
        self.view.setCurrentIndex(self.rows.index(int(places[0]), 0) if places.size else QModelIndex())
        self.view.setAutoScroll(True)
        self._steering = False

    # What the user does

    def _refilter(self) -> None:
        self._wanted = None
        self._refresh()

    def _group_by(self, grouping: str, within: tuple[str, int] | None = None) -> None:
        self._grouping, self._within = grouping, within
        self._refilter()

    def _open_group(self, index: QModelIndex) -> None:
        if self._grouping != UNGROUPED:
            self._group_by(UNGROUPED, (self._grouping, int(self.rows.sheet.rows[index.row()])))

    def _sort_by(self, section: int) -> None:
        """A measure sorts from the largest first."""
        column = self.rows.sheet.columns[section]
        self._order = column, not self._order[1] if column == self._order[0] else column not in ("id", "name", "op")
        self._refresh()
        self.view.scrollToTop()

    def _choose(self, index: QModelIndex) -> None:
        """Leads to the step with the worst local error, which is the one that the row shows."""
        if self._steering or not index.isValid() or self._grouping != UNGROUPED:
            return
        self._selection = node = self._nodes[self.rows.sheet.rows[index.row()]]
        steps = np.flatnonzero(self._run.log.columns["node"] == node.id)
        self.selected.emit(node, int(steps[worst(self._run.log.columns[steps])]) if steps.size else None)

    def _ask_where(self) -> None:
        def export(path: str) -> None:
            try:
                self.export(path)
            except InputError as error:
                tell(self, "Cannot export the node table", str(error))

        choose_file(self, "Export the node table", "Table (*.csv)", export, suffix="csv")
