"""Asks for a runtime, its target and its options."""

from collections.abc import Callable

from PySide6.QtWidgets import QComboBox, QLineEdit, QWidget

from onnxscope.errors import InputError
from onnxscope.lanes.registry import KINDS
from onnxscope.lanes.spec import LaneSpec, spelled
from onnxscope_app.gui.dialogs.common import Form
from onnxscope_app.gui.widgets import Label


class LaneDialog(Form):
    def __init__(self, parent: QWidget, title: str, lane: LaneSpec | None, use: Callable[[LaneSpec], None]) -> None:
        super().__init__(parent, title, "Use")
        self._use = use
        self.kind = QComboBox()
        for name, kind in KINDS.items():
            if kind.runtime:
                self.kind.addItem(kind.about, name)
        lane = lane if lane and lane.runtime else LaneSpec(self.kind.currentData())
        self.kind.setCurrentIndex(self.kind.findData(lane.name))
        options = dict(lane.options)
        self.target = QLineEdit(lane.target, placeholderText="a provider, a device, or an engine's file or module")
        self.python = QLineEdit(options.pop("python", ""), placeholderText="another environment's interpreter")
        self.timeout = QLineEdit(options.pop("timeout", ""), placeholderText="seconds until it counts as hung")
        self.options = QLineEdit(", ".join(spelled(options)), placeholderText="NAME=VALUE, such as use_tf32=0")
        self.form.addRow("Runtime", self.kind)
        for field in ("target", "options", "python", "timeout"):
            self.form.addRow(field.capitalize(), getattr(self, field))
        self.form.addRow(Label("An engine or an interpreter named here is run with your rights.", "muted"))

    def apply(self) -> None:
        name, target = self.kind.currentData(), self.target.text().strip()
        own = {key: value for key in ("python", "timeout") if (value := getattr(self, key).text().strip())}
        options = LaneSpec.parse(",".join(filter(None, [name, self.options.text().strip(), *spelled(own)])))
        if options.target:
            raise InputError(f"An option is written NAME=VALUE, not {options.target.lstrip(',')!r}.")
        if options.is_file and not target:
            raise InputError("Name the engine's file or module as the target.")
        self._use(LaneSpec.parse(str(LaneSpec(name, target, options.options))))
