"""Asks how to replace a tensor."""

import math
import re
from collections.abc import Callable, Sequence
from functools import partial

from PySide6.QtWidgets import QComboBox, QLineEdit, QWidget

from onnxscope.debugger import LaneName, edits
from onnxscope.debugger.run import Motion
from onnxscope.errors import InputError
from onnxscope_app.gui.dialogs.common import ArrayField, Form, lane_box, number
from onnxscope_app.gui.session.commands import Change
from onnxscope_app.gui.session.session import Session
from onnxscope_app.gui.widgets import ElidedLabel, Label

Edit = Callable[..., Motion]
"""One of the functions in `edits`, still to be given the stepper, the tensor's name, the lane and the step."""

_ELEMENT = "set one element"


class EditDialog(Form):
    def __init__(self, parent: QWidget, session: Session, name: str, step: int | None) -> None:
        super().__init__(parent, "Edit a tensor and continue", "Edit")
        self._session = session
        self._name = name
        self._step = step
        self.lane, self.kind = lane_box(session.setup), QComboBox()
        self.source = ArrayField(placeholder="0.5, [1, 2, 3], or an .npy or .npz file")
        self.low = QLineEdit("-1e4", placeholderText="no bound")
        self.high = QLineEdit("1e4", placeholderText="no bound")
        self.index = QLineEdit(placeholderText="such as 0, 7, 54, 65")
        self.value = QLineEdit(placeholderText="a number, inf or nan")
        self._kinds: dict[str, tuple[tuple[QWidget, ...], Callable[[], Edit]]] = {
            "replace with a constant or a file": ((self.source,), self._assign),
            "clamp": ((self.low, self.high), self._clamp),
            _ELEMENT: ((self.index, self.value), self._set_element),
        }
        if self.lane.count() > 1:
            self._kinds["take the other lane's value"] = (), lambda: edits.take_other
        self.kind.addItems(list(self._kinds))
        self._fields: dict[str, QWidget] = {
            "With": self.source,
            "From": self.low,
            "To": self.high,
            "Index": self.index,
            "Value": self.value,
        }
        for title, field in {
            "Tensor": ElidedLabel(name),
            "Lane": self.lane,
            "Change": self.kind,
            **self._fields,
        }.items():
            self.form.addRow(title, field)
        self.form.addRow(Label("What follows is recomputed. The model's file is never changed.", "muted"))
        self.kind.currentTextChanged.connect(self._show_fields)
        self._show_fields(self.kind.currentText())
        self.source.setFocus()

    def start_at(self, lane: LaneName, index: Sequence[int]) -> None:
        self.lane.setCurrentIndex(self.lane.findData(lane))
        self.kind.setCurrentText(_ELEMENT)
        self.index.setText(", ".join(map(str, index)))
        self.value.setFocus()

    def apply(self) -> None:
        change = self._kinds[self.kind.currentText()][1]()
        self._session.move(Change(partial(change, name=self._name, lane=self.lane.currentData(), step=self._step)))

    def _show_fields(self, kind: str) -> None:
        self.show_only(self._kinds[kind][0], tuple(self._fields.values()))

    def _assign(self) -> Edit:
        if not self.source.text():
            raise InputError("Type a value, or choose a file.")
        return partial(edits.assign, source=self.source.text())

    def _clamp(self) -> Edit:
        return partial(edits.clamp, low=number(self.low, -math.inf), high=number(self.high, math.inf))

    def _set_element(self) -> Edit:
        parts = re.findall(r"[^\s,\[\]()]+", self.index.text())
        if not all(re.fullmatch(r"-?\d+", part) for part in parts):
            raise InputError("An index is whole numbers, one for each axis, such as 0, 7, 54, 65.")
        if not (typed := self.value.text().strip()):
            raise InputError("Type the element's new value.")
        # As a float, a large int64 would lose digits.
        value = int(typed) if re.fullmatch(r"-?\d{1,18}", typed) else number(self.value, 0)
        return partial(edits.set_element, index=tuple(map(int, parts)), value=value)
