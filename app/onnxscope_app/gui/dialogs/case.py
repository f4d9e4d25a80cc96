"""Asks which nodes to cut out as a reproducer, and where to put it."""

from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QCheckBox, QCompleter, QLineEdit, QSpinBox, QWidget

from onnxscope import text
from onnxscope.errors import InputError
from onnxscope.model import Node
from onnxscope_app.gui.dialogs.common import Form, choose_folder, start_folder
from onnxscope_app.gui.session.mirror import Mirror
from onnxscope_app.gui.session.writing import WriteCase
from onnxscope_app.gui.widgets import Chip, Label, row


class CaseDialog(Form):
    def __init__(
        self,
        parent: QWidget,
        run: Mirror,
        node: Node,
        step: int | None,
        write: Callable[[WriteCase], None],
        last: Node | None = None,
    ) -> None:
        super().__init__(parent, "Export a reproducer", "Export")
        assert run.model
        self._model, self._node, self._write = run.model, node, write
        graph = next(graph for graph in self._model.graphs if node in graph.nodes)
        self.last = QLineEdit(
            f"#{last.id}" if last else "", placeholderText="nothing, or the name or #id of the range's other end"
        )
        names = QCompleter([each.name for each in graph.nodes if not each.is_constant], self)
        names.setFilterMode(Qt.MatchFlag.MatchContains)
        self.last.setCompleter(names)
        self.visit = QSpinBox(maximum=(1 << 31) - 1, value=int(run.log.steps_of(node).searchsorted(step or 0)))
        self.folder = QLineEdit(str(start_folder() / f"{Path(self._model.name).stem}-node-{node.id}"))
        browse = Chip("Folder…", lambda: choose_folder(self, "Choose an empty folder", self.folder.setText))
        self._case = next((each.case for each in run.findings if node in each.nodes and not last), None)
        self.found = QCheckBox()
        if self._case:
            self.found.setChecked(True)
            self.found.setText(f"The model of {text.count(len(self._case.nodes), 'node')} that shows the fault")
            self.form.addRow(self.found)
        for field in (self.last, self.visit):
            field.setDisabled(self.found.isChecked())
            self.found.toggled.connect(field.setDisabled)
        self.form.addRow("Node", Label(str(node), wrap=True))
        self.form.addRow("Up to", self.last)
        self.form.addRow("Iteration", self.visit)
        self.form.setRowVisible(self.visit, graph is not self._model.graph)
        self.form.addRow("Folder", row(self.folder, browse))
        about = "A small model in ONNX's test-case layout. It holds these nodes' weights and real inputs."
        self.form.addRow(Label(about, "muted", wrap=True))

    def apply(self) -> None:
        last, folder = self.last.text().strip(), self.folder.text().strip()
        if not folder:
            raise InputError("Name a folder to write it to.")
        case = self._case if self.found.isChecked() else None
        what = case or (self._node, self._model.find(last) if last else self._node, self.visit.value())
        self._write(WriteCase(what, Path(folder).expanduser()))
