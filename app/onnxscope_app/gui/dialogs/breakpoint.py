"""Asks for a new breakpoint of any kind."""

import math
from collections.abc import Callable
from fnmatch import fnmatchcase

from PySide6.QtWidgets import QComboBox, QLineEdit, QWidget

from onnxscope.debugger import Breakpoint, breakpoints
from onnxscope.errors import InputError
from onnxscope.model import Model, Node
from onnxscope_app.gui.dialogs.common import Form, number


class BreakpointDialog(Form):
    def __init__(self, parent: QWidget, model: Model, node: Node | None, add: Callable[[Breakpoint], None]) -> None:
        super().__init__(parent, "Add a breakpoint", "Add")
        self._model = model
        self._add = add
        self.kind, self.op, self.statistic = QComboBox(), QComboBox(), QComboBox()
        self.op.addItems(sorted({each.kind for each in model.nodes.values()}))
        self.op.setCurrentText(node.kind if node else "")
        self.node = QLineEdit(node.name if node else "", placeholderText="a name, or #id")
        self.pattern = QLineEdit(placeholderText="such as */attention/*")
        self.statistic.addItems(breakpoints.STATISTICS)
        self.above = QLineEdit("65504", placeholderText="no bound")
        self.below = QLineEdit(placeholderText="no bound")
        self._kinds: dict[str, tuple[tuple[QWidget, ...], Callable[[], Breakpoint]]] = {
            "every node of an operator": ((self.op,), lambda: breakpoints.on_op(self.op.currentText())),
            "one node": ((self.node,), lambda: breakpoints.at_node(model.find(self.node.text()))),
            "nodes whose names match": ((self.pattern,), self._on_name),
            "a new NaN or inf": ((), breakpoints.on_nonfinite),
            "local error past tolerance": ((), breakpoints.on_suspect),
            "a statistic past a bound": ((self.statistic, self.above, self.below), self._on_statistic),
        }
        self._fields: dict[str, QWidget] = {
            "Operator": self.op,
            "Node": self.node,
            "Pattern": self.pattern,
            "Statistic": self.statistic,
            "Over": self.above,
            "Under": self.below,
        }
        self.kind.addItems(list(self._kinds))
        for title, field in {"Stop after": self.kind, **self._fields}.items():
            self.form.addRow(title, field)
        self.kind.currentTextChanged.connect(self._show_fields)
        self._show_fields(self.kind.currentText())

    def apply(self) -> None:
        self._add(self._kinds[self.kind.currentText()][1]())

    def _show_fields(self, kind: str) -> None:
        self.show_only(self._kinds[kind][0], tuple(self._fields.values()))

    def _on_name(self) -> Breakpoint:
        pattern = self.pattern.text()
        if not any(fnmatchcase(node.name, pattern) for node in self._model.nodes.values()):
            raise InputError(f"No node's whole name matches {pattern!r}. A * stands for any text.")
        return breakpoints.on_name(pattern)

    def _on_statistic(self) -> Breakpoint:
        above, below = number(self.above, math.inf), number(self.below, -math.inf)
        return breakpoints.on_statistic(self.statistic.currentText(), above, below)
