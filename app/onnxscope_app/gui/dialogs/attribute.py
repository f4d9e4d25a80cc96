"""Asks for another value of one of a node's attributes."""

from functools import partial

from PySide6.QtWidgets import QComboBox, QLineEdit, QWidget

from onnxscope.debugger import overrides
from onnxscope.model import Node
from onnxscope_app.gui.dialogs.common import Form, lane_box
from onnxscope_app.gui.session.commands import Change
from onnxscope_app.gui.session.session import Session
from onnxscope_app.gui.widgets import ElidedLabel, Label


class AttributeDialog(Form):
    def __init__(self, parent: QWidget, session: Session, node: Node) -> None:
        super().__init__(parent, "Try another attribute", "Try")
        self._session, self._node = session, node
        self.lane, self.name, self.value = (
            lane_box(session.setup),
            QComboBox(),
            QLineEdit(placeholderText="its default"),
        )
        if session.setup and session.setup.matching:  # Lane B does not run this model's nodes.
            self.lane.setCurrentIndex(0)
        self.name.addItems(list(overrides.attribute_kinds(node)))
        fields = {"Node": ElidedLabel(str(node)), "Attribute": self.name, "Value": self.value, "Lane": self.lane}
        for title, field in fields.items():
            self.form.addRow(title, field)
        self.form.addRow(Label("What follows is recomputed. The model's file is never changed.", "muted"))
        self.name.currentTextChanged.connect(self._show_value)
        self._show_value(self.name.currentText())

    def apply(self) -> None:
        name, typed = self.name.currentText(), self.value.text()
        overrides.parse_attribute(self._node, name, typed)
        change = partial(
            overrides.with_attribute, node=self._node, lane=self.lane.currentData(), name=name, typed=typed
        )
        self._session.move(Change(change))

    def _show_value(self, name: str) -> None:
        value = self._node.attributes.get(name, ())
        values = value if isinstance(value, tuple) else (value,)
        self.value.setText(", ".join(f"{each:.7g}" if isinstance(each, float) else str(each) for each in values))
