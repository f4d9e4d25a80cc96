"""The tensors that the user has replaced, and the nodes that run in another way."""

from PySide6.QtGui import QAction
from PySide6.QtWidgets import QWidget

from onnxscope.lanes.lane import Edit
from onnxscope.lanes.overrides import Override
from onnxscope_app.gui.panels.lists.table import Column, Table, beside
from onnxscope_app.gui.session.commands import Change
from onnxscope_app.gui.session.session import Session
from onnxscope_app.gui.widgets import Chip


class EditsPanel(QWidget):
    def __init__(self, session: Session, write: QAction) -> None:
        super().__init__()
        self._session = session
        self.table = Table[Edit | Override](
            [
                Column("Lane", lambda edit: edit.lane.upper(), 5, lambda edit: edit.lane),
                Column("Tensor, node or scope", lambda edit: edit.name, 44),
                Column("Change", _change),
            ],
            "No edits. Replace the tensor on show with Ctrl+E, or try a node in another way from the inspector. "
            "What follows is recomputed, and the file never changes.",
        )
        self.undo = Chip("Undo", self._undo)
        self.setLayout(beside(self.table, self.undo, Chip(write)))
        session.changed.connect(self._refresh)

    def _refresh(self) -> None:
        self.table.show_rows(self._session.position.edits)
        self.undo.setEnabled(bool(self.table.rows))

    def _undo(self) -> None:
        """The selected edit, or else the last."""
        chosen = filter(None, [self.table.current])
        self._session.move(Change(lambda stepper: stepper.undo(*chosen)))


def _change(edit: Edit | Override) -> str:
    if isinstance(edit, Override):
        return f"runs {edit.description}"
    return ", in ".join(
        [edit.description, *map(str, reversed(edit.stack)), *[f"frame {edit.frame}"] * bool(edit.frame)]
    )
