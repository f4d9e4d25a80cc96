"""Every command of the menus, found by typing a few of its words."""

import re
from collections.abc import Iterator

from PySide6.QtCore import QEvent, QObject, Qt
from PySide6.QtGui import QAction, QKeyEvent
from PySide6.QtWidgets import QApplication, QDialog, QLineEdit, QMainWindow, QMenu, QVBoxLayout

from onnxscope_app.gui.panels.lists.table import Column, Table

Entry = tuple[str, QAction]
_MOVES = Qt.Key.Key_Up, Qt.Key.Key_Down, Qt.Key.Key_PageUp, Qt.Key.Key_PageDown


class Palette(QDialog):
    def __init__(self, window: QMainWindow, menus: list[QMenu]) -> None:
        super().__init__(window)
        self.setWindowTitle("Commands")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._entries = [entry for menu in menus for entry in _entries(menu, "")]
        self.line = QLineEdit(placeholderText="Type a few words of a command")
        keys = Column[Entry]("Keys", lambda entry: entry[1].shortcut().toString(), tone=lambda _: "muted")
        self.table = Table[Entry]([Column("Command", lambda entry: entry[0], 56), keys], "No such command now.")
        layout = QVBoxLayout(self)
        layout.addWidget(self.line)
        layout.addWidget(self.table)
        self.resize(640, 360)
        self.line.installEventFilter(self)
        self.line.textChanged.connect(self._list)
        self.line.returnPressed.connect(self._perform)
        self.table.clicked.connect(self._perform)
        self._list("")

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        moves = isinstance(event, QKeyEvent) and event.key() in _MOVES
        return moves and QApplication.sendEvent(self.table, event)

    def _list(self, typed: str) -> None:
        """Each typed word must begin one of the command's. Those that have them whole come first."""
        words = re.findall(r"\w+", typed.lower())
        worded = ((entry, re.findall(r"\w+", entry[0].lower())) for entry in self._entries)
        found = [(entry, own) for entry, own in worded if all(any(x.startswith(word) for x in own) for word in words)]
        self.table.show_rows([entry for entry, own in sorted(found, key=lambda each: -len({*words} & {*each[1]}))])
        self.table.highlight(0)

    def _perform(self) -> None:
        if entry := self.table.current:
            self.accept()
            entry[1].trigger()


def _entries(menu: QMenu, path: str) -> Iterator[Entry]:
    menu.aboutToShow.emit()  # Some fill themselves only then.
    path += f"{_plain(menu.title())} › "
    for action in menu.actions():
        if action.isEnabled() and not action.isSeparator():
            inner = QMenu.menuInAction(action)
            yield from _entries(inner, path) if inner else [(path + _plain(action.text()), action)]


def _plain(title: str) -> str:
    return "&".join(part.replace("&", "") for part in title.split("&&"))
