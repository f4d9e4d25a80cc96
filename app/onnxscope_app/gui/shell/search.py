"""The search box: nodes by name, by operator or by one of their tensors."""

from collections.abc import Callable

from PySide6.QtCore import QEvent, QModelIndex, QStringListModel, Qt, Signal
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QCompleter, QLineEdit, QListView

from onnxscope.model import Node

_LISTED = 200
_WINDOWS = Qt.Key.Key_B, Qt.Key.Key_D, Qt.Key.Key_E, Qt.Key.Key_K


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
        self._popup = QListView()
        self._popup.setObjectName("matches")
        self._popup.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self._completer.setPopup(self._popup)
        self._popup.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self._popup.ensurePolished()  # its height is taken from its rows before it is first shown
        self._completer.activated[QModelIndex].connect(self._pick)  # type: ignore[index]
        self.textChanged.connect(self._list)
        self.returnPressed.connect(self._enter)

    def begin(self) -> None:
        self.setFocus()
        self.selectAll()

    def event(self, event: QEvent) -> bool:
        """On X11 a line edit would take some of the window's shortcuts for those of Emacs."""
        if isinstance(event, QKeyEvent) and event.type() == QEvent.Type.ShortcutOverride and event.key() in _WINDOWS:
            return False
        return super().event(event)

    def find_next(self) -> None:
        if self._matches:
            self._go(self._next % len(self._matches))

    def _list(self, text: str) -> None:
        self._matches, self._next = self._search(text.strip()) if text.strip() else [], 0
        self._captions.setStringList([str(node) for node in self._matches[:_LISTED]] or ["Nothing matches"])
        if text.strip():
            self._completer.complete(self.rect().adjusted(self.width() - 460, 0, 0, 0))
        else:
            self._popup.hide()

    def _enter(self) -> None:
        if self._popup.isVisible() and self._popup.selectionModel().hasSelection():
            return  # The list takes this key itself.
        self._popup.hide()
        self.find_next()

    def _pick(self, index: QModelIndex) -> None:
        if self._matches:
            self._go(index.row())

    def _go(self, index: int) -> None:
        self._next = index + 1
        self.found.emit(self._matches[index])
