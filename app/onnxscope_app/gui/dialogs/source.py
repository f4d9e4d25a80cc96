"""A field for an input in the command line's words, with a control for each option that its file takes."""

import os
from dataclasses import replace
from pathlib import Path

from PySide6.QtWidgets import QComboBox, QGridLayout, QLineEdit, QVBoxLayout, QWidget

from onnxscope.inputs.files import SUFFIXES, options_of
from onnxscope.inputs.options import CHOICES, EXAMPLES, Source
from onnxscope_app.gui.dialogs.common import choose_file, choose_folder, file_kinds
from onnxscope_app.gui.widgets import Chip, Label, row

_COLUMNS = 4


def succeeding(words: str, path: Path) -> str:
    """`path` in the place of the file in `words`. Another picture, say, is to be read as the last one was."""
    before = Source.parse(words)
    return str(Source(path, before.options if options_of(path) == options_of(before.path) else "").spelled)


class SourceField(QWidget):
    """The line holds everything. The controls only read and write its words."""

    def __init__(self, content: str, placeholder: str, *, folders: bool = False) -> None:
        super().__init__()
        self.line = QLineEdit(content, placeholderText=placeholder)
        self.options: dict[str, QComboBox | QLineEdit] = {}
        self._panel = QWidget()
        self._writing = False
        kinds = file_kinds("Inputs", SUFFIXES)
        buttons = [Chip("File…", lambda: choose_file(self, "Choose a file", kinds, self._take))]
        if folders:
            buttons.append(Chip("Folder…", lambda: choose_folder(self, "Choose a folder", self._take)))
        self._layout = QVBoxLayout(self)
        self._layout.setContentsMargins(0, 0, 0, 0)
        self._layout.addLayout(row(self.line, *buttons))
        self._layout.addWidget(self._panel)
        self.setFocusProxy(self.line)
        self.line.textChanged.connect(self._read)
        self.line.editingFinished.connect(self._finish)
        self._read()

    def text(self) -> str:
        return self.line.text().strip()

    def _take(self, path: str) -> None:
        self.line.setText(succeeding(self.text(), Path(path)))

    def _finish(self) -> None:
        self.line.setModified(False)
        self._read()

    def _read(self) -> None:
        """A path that is being typed passes through folders, the root among them, whose files must not be opened."""
        if self._writing:
            return
        source = Source.parse(self.text())
        folder = os.path.isdir(source.path)  # noqa: PTH112  (Path.is_dir may raise)
        passing = folder and self.line.isModified() and not source.options
        if (names := list(options_of(source.path) if self.text() and not passing else ())) != list(self.options):
            self._offer(names)
        stated = source.stated()
        for name, control in self.options.items():
            if isinstance(control, QLineEdit):
                control.setText(stated.get(name, ""))
            else:
                control.setCurrentIndex(max(control.findText(stated.get(name, "")), 0))
        self._panel.setVisible(bool(names))

    def _offer(self, names: list[str]) -> None:
        self._panel.hide()
        self._panel.deleteLater()
        self._panel = QWidget()
        self._layout.addWidget(self._panel)
        grid = QGridLayout(self._panel)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setSpacing(5)
        self.options = {name: self._control(name) for name in names}
        for place, (name, control) in enumerate(self.options.items()):
            line, column = divmod(place, _COLUMNS)
            grid.addWidget(Label(name, "muted"), line, 2 * column)
            grid.addWidget(control, line, 2 * column + 1)
            grid.setColumnStretch(2 * column + 1, 1)

    def _control(self, name: str) -> QComboBox | QLineEdit:
        if name in CHOICES:
            box = QComboBox()
            box.addItems(["default", *CHOICES[name]])
            box.activated.connect(self._write)
            return box
        line = QLineEdit(placeholderText=f"e.g. {EXAMPLES[name]}")
        line.textEdited.connect(self._write)
        return line

    def _write(self) -> None:
        words = []
        for name, control in self.options.items():
            if isinstance(control, QLineEdit):
                words += [f"{name}={control.text().strip()}"] if control.text().strip() else []
            elif control.currentIndex():
                words.append(control.currentText())
        self._writing = True
        self.line.setText(str(replace(Source.parse(self.text()), options=",".join(words)).spelled))
        self._writing = False
