"""The search box: nodes by name, by operator or by one of their tensors."""

from collections.abc import Callable

from PySide6.QtCore import QModelIndex, QStringListModel, Signal
from PySide6.QtWidgets import QCompleter, QLineEdit

from onnxscope.model import Node

_LISTED = 200


class SearchBox(QLineEdit):
    """Typing lists the matches; Enter goes to the first, and then to each next one."""

    found = Signal(object)

    def __init__(self, search: Callable[[str], list[Node]]) -> None:
        super().__init__(placeholderText="Find node or tensor   Ctrl+F", clearButtonEnabled=True)
        self.setMinimumWidth(120)
        self.setMaximumWidth(270)
        self._search = search
        self._matches: list[Node] = []
        self._next = 0
        self._captions = QStringListModel(self)
        self._completer = QCompleter(self._captions, self)
        self._completer.setCompletionMode(QCompleter.CompletionMode.UnfilteredPopupCompletion)
        self._completer.setMaxVisibleItems(14)
        self._completer.setWidget(self)
        self._completer.activated[QModelIndex].connect(self._pick)  # type: ignore[index]
        self.textChanged.connect(self._list)
        self.returnPressed.connect(self._enter)

    def begin(self) -> None:
        self.setFocus()
        self.selectAll()

    def find_next(self) -> None:
        if self._matches:
            self._go(self._next % len(self._matches))

    def _list(self, text: str) -> None:
        self._matches, self._next = self._search(text.strip()) if text.strip() else [], 0
        self._captions.setStringList([str(node) for node in self._matches[:_LISTED]] or ["Nothing matches"])
        if text.strip():
            self._completer.complete(self.rect().adjusted(self.width() - 460, 0, 0, 0))
        elif popup := self._completer.popup():
            popup.hide()

    def _enter(self) -> None:
        popup = self._completer.popup()
        if popup and popup.isVisible() and popup.selectionModel().hasSelection():
            return  # The list takes this key itself.
        if popup:
            popup.hide()
        self.find_next()

    def _pick(self, index: QModelIndex) -> None:
        if self._matches:
            self._go(index.row())

    def _go(self, index: int) -> None:
        self._next = index + 1
        self.found.emit(self._matches[index])
