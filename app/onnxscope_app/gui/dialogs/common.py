"""A message, a file chooser, and the frame of a form."""

from collections.abc import Callable, Iterable
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import (
    QApplication,
    QComboBox,
    QDialog,
    QDialogButtonBox,
    QFileDialog,
    QFormLayout,
    QLineEdit,
    QMessageBox,
    QToolButton,
    QVBoxLayout,
    QWidget,
)

from onnxscope.errors import InputError
from onnxscope_app.gui.session.state import Setup
from onnxscope_app.gui.widgets import Chip, Label, row

ARRAY_FILES = "numpy arrays (*.npy *.npz)"
MODEL_FILES = "ONNX models (*.onnx);;All files (*)"
_ARROWS = {
    "backButton": Qt.ArrowType.LeftArrow,
    "forwardButton": Qt.ArrowType.RightArrow,
    "toParentButton": Qt.ArrowType.UpArrow,
}
"""Where the platform has no file chooser, Qt's own has black icons on these buttons, whatever the theme."""


def file_kinds(title: str, suffixes: Iterable[str]) -> str:
    return f"{title} ({' '.join(f'*{suffix}' for suffix in suffixes)});;All files (*)"


def tell(parent: QWidget, title: str, message: str, icon: QMessageBox.Icon = QMessageBox.Icon.Warning) -> QMessageBox:
    box = QMessageBox(icon, title, message, QMessageBox.StandardButton.Ok, parent)
    box.setTextFormat(Qt.TextFormat.PlainText)
    box.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    box.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    box.open()
    return box


def start_folder() -> Path:
    """That of the open model, which the main window has as its file."""
    paths = (widget.windowFilePath() for widget in QApplication.topLevelWidgets() if widget.isVisible())
    return next((Path(path).parent for path in paths if path), Path.cwd())


def choose_file(
    parent: QWidget, title: str, kinds: str, chosen: Callable[[str], object], start: str = "", *, suffix: str = ""
) -> None:
    """With a `suffix`, a file to save, which gets that suffix if the user types none."""
    dialog = QFileDialog(parent, title, str(start_folder() / start), kinds)
    if suffix:
        dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
        dialog.setDefaultSuffix(suffix)
    else:
        dialog.setFileMode(QFileDialog.FileMode.ExistingFile)
    _ask(dialog, chosen)


def choose_folder(parent: QWidget, title: str, chosen: Callable[[str], object]) -> None:
    dialog = QFileDialog(parent, title, str(start_folder()))
    dialog.setFileMode(QFileDialog.FileMode.Directory)
    _ask(dialog, chosen)


def _ask(dialog: QFileDialog, chosen: Callable[[str], object]) -> None:
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    dialog.fileSelected.connect(chosen)
    dialog.open()
    for button in dialog.findChildren(QToolButton):
        button.setArrowType(_ARROWS.get(button.objectName(), Qt.ArrowType.NoArrow))


class ArrayField(QWidget):
    """A line to type in, with a button that fills it with the path of an array file."""

    def __init__(self, content: str = "", placeholder: str = "") -> None:
        super().__init__()
        self.line = QLineEdit(content, placeholderText=placeholder)
        self.setLayout(row(self.line, Chip("File…", self._browse)))
        self.setFocusProxy(self.line)

    def text(self) -> str:
        return self.line.text().strip()

    def _browse(self) -> None:
        choose_file(self, "Choose arrays", ARRAY_FILES, self.line.setText)


class Form(QDialog):
    """Stays open, saying what is wrong, for as long as `apply` raises InputError."""

    def __init__(self, parent: QWidget, title: str, verb: str) -> None:
        super().__init__(parent)
        self.setWindowTitle(title)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setMinimumWidth(520)
        self.form = QFormLayout()
        self.form.setSpacing(9)
        self.problem = Label(tone="bad", wrap=True)
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Cancel)
        self.confirm = buttons.addButton(verb, QDialogButtonBox.ButtonRole.AcceptRole)
        buttons.accepted.connect(self._submit)
        buttons.rejected.connect(self.reject)
        self.body = QVBoxLayout(self)
        self.body.setContentsMargins(16, 16, 16, 14)
        self.body.addLayout(self.form)
        self.body.addStretch()
        self.body.addWidget(self.problem)
        self.body.addWidget(buttons)
        self.confirm.setDefault(True)  # only once it is in the dialog, or Enter would cancel

    def showEvent(self, event: QShowEvent) -> None:
        """Typing goes to the field that the form chose, or else its first. The buttons were made before those."""
        super().showEvent(event)
        if (chosen := self.focusWidget()) and chosen.isVisible():
            return
        fields = (self.form.itemAt(row, QFormLayout.ItemRole.FieldRole) for row in range(self.form.rowCount()))
        for widget in (item.widget() for item in fields if item):
            if widget and widget.isVisible() and widget.isEnabled() and widget.focusPolicy() & Qt.FocusPolicy.TabFocus:
                widget.setFocus(Qt.FocusReason.TabFocusReason)
                break

    def apply(self) -> None:
        raise NotImplementedError

    def show_only(self, wanted: tuple[QWidget, ...], among: tuple[QWidget, ...]) -> None:
        for field in among:
            self.form.setRowVisible(field, field in wanted)
        self.problem.clear()

    def _submit(self) -> None:
        try:
            self.apply()
        except InputError as error:
            self.problem.setText(str(error))
        else:
            self.accept()


def lane_box(setup: Setup | None) -> QComboBox:
    """The lanes that can run again, starting on the one under test."""
    box = QComboBox()
    for lane, label in setup.labels.items() if setup else ():
        if setup and setup.can[lane].reruns:
            box.addItem(f"{lane.upper()}  {label}", lane)
    box.setCurrentIndex(box.count() - 1)
    return box


def number(field: QLineEdit, blank: float) -> float:
    typed = field.text().strip()
    try:
        return float(typed) if typed else blank
    except ValueError:
        raise InputError(f"{typed!r} is not a number such as 65504 or -1e4.") from None
