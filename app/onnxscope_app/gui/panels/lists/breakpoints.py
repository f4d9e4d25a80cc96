"""The user's breakpoints. They outlive a restart, and those on nodes follow their names into a reloaded file."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QShortcut
from PySide6.QtWidgets import QWidget

from onnxscope.debugger import Breakpoint, breakpoints
from onnxscope.errors import InputError
from onnxscope_app.gui.dialogs.breakpoint import BreakpointDialog
from onnxscope_app.gui.panels.lists.table import Column, Table, beside
from onnxscope_app.gui.session.selection import Selection
from onnxscope_app.gui.session.session import Session
from onnxscope_app.gui.widgets import Chip

Listed = tuple[Sequence[Any], bool]
"""A breakpoint's recipe, and whether it is on."""


class BreakpointsPanel(QWidget):
    changed = Signal()

    def __init__(self, session: Session, selection: Selection) -> None:
        super().__init__()
        self._session = session
        self._selection = selection
        self._enabled: dict[Breakpoint, bool] = {}
        self._source = ""
        self.table = Table[Breakpoint](
            [
                Column("Stop after", str, 70, checked=lambda point: self._enabled[point]),
                Column("", self._state, tone=lambda _: "warning"),
            ],
            "No breakpoints. Press F9 on a node, or add one on an operator, a name, a NaN, an error or a statistic.",
        )
        self.setLayout(
            beside(self.table, Chip("Add…", self.ask), Chip("Remove", self._remove), Chip("Remove all", self.clear))
        )
        self.table.toggled.connect(self._switch)
        self.table.chosen.connect(self._go)
        QShortcut(Qt.Key.Key_Delete, self.table, self._remove, context=Qt.ShortcutContext.WidgetShortcut)
        session.loaded.connect(self._carry_over)
        session.stopped.connect(self.table.viewport().update)

    @property
    def armed(self) -> list[Breakpoint]:
        return [point for point, enabled in self._enabled.items() if enabled]

    @property
    def listed(self) -> list[Listed]:
        return [(point.recipe, enabled) for point, enabled in self._enabled.items()]

    def restore(self, listed: Iterable[Listed]) -> None:
        """Without those on nodes that the model no longer has."""
        kept = {}
        if model := self._session.model:
            for recipe, enabled in listed:
                with suppress(InputError):
                    kept[breakpoints.remake(recipe, model)] = enabled
        self._set(kept)

    def add(self, point: Breakpoint) -> None:
        self._set(self._enabled | {point: True})

    def toggle(self, point: Breakpoint) -> None:
        if self._enabled.get(point):
            self._drop(point)
        else:
            self.add(point)

    def clear(self) -> None:
        self._set({})

    def ask(self) -> None:
        if self._session.model:
            BreakpointDialog(self.window(), self._session.model, self._selection.node, self.add).open()

    def _state(self, point: Breakpoint) -> str:
        return "stopped here" if point == self._session.position.hit else ""

    def _switch(self, row: int) -> None:
        point = self.table.rows[row]
        self._set(self._enabled | {point: not self._enabled[point]})

    def _remove(self) -> None:
        if self.table.current:
            self._drop(self.table.current)

    def _drop(self, point: Breakpoint) -> None:
        self._set({other: enabled for other, enabled in self._enabled.items() if other != point})

    def _go(self, row: int) -> None:
        if node := self.table.rows[row].node:
            self._selection.choose(node)

    def _carry_over(self) -> None:
        model, kept = self._session.model, {}
        reloaded, self._source = self._source == self._session.job.model, self._session.job.model
        for point, enabled in self._enabled.items():
            if not point.node:
                kept[point] = enabled
            elif model and reloaded:
                with suppress(InputError):
                    kept[breakpoints.at_node(model.find(point.node.name))] = enabled
        self._set(kept)

    def _set(self, enabled: dict[Breakpoint, bool]) -> None:
        self._enabled = enabled
        self.table.show_rows(list(enabled))
        self.changed.emit()
