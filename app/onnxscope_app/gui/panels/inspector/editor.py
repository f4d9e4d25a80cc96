"""A text editor for GLSL, with line numbers, and errors at their lines."""

import re
from collections.abc import Mapping

from PySide6.QtCore import QEvent, QObject, QRectF, Qt
from PySide6.QtGui import QColor, QFontDatabase, QPainter, QResizeEvent, QSyntaxHighlighter, QTextCursor, QTextFormat
from PySide6.QtWidgets import QPlainTextEdit, QTextEdit, QWidget

from onnxscope_app.gui.widgets import blend, current_theme

_TOKENS = re.compile(
    r"(?P<muted>//.*)|(?P<good>^\s*#\w+)|(?P<b>\b\d[\w.]*)"
    r"|(?P<a>\b(?:if|else|for|while|return|break|continue|const|uniform|layout|buffer|shared|struct|readonly|writeonly"
    r"|restrict|precise|in|out|inout|void|bool|float|double|u?int(?:64_t)?|[biud]?vec[234])\b)"
)
"""Each group is named for its colour in the theme."""


class Editor(QPlainTextEdit):
    def __init__(self) -> None:
        super().__init__()
        font = QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont)
        font.setFamilies(["Cascadia Mono", "Consolas", "Menlo", "DejaVu Sans Mono", font.family()])
        font.setPointSizeF(self.font().pointSizeF() - 1)
        self.setFont(font)
        self.setLineWrapMode(self.LineWrapMode.NoWrap)
        self.setAccessibleName("Shader")
        self.setTabStopDistance(4 * self.fontMetrics().horizontalAdvance(" "))
        self._highlighter = _Highlighter(self.document())
        self._gutter = QWidget(self)
        self._gutter.installEventFilter(self)
        self.setViewportMargins(self.fontMetrics().horizontalAdvance("0000") + 4, 0, 0, 0)
        self.updateRequest.connect(lambda *_: self._gutter.update())

    @property
    def wrong_lines(self) -> list[int]:
        return [selection.cursor.blockNumber() + 1 for selection in self.extraSelections()]

    def mark(self, errors: Mapping[int, str]) -> None:
        """By line, counted from 1. The marks move with the text."""
        theme, selections = current_theme(), []
        for line in errors:
            selections.append(selection := QTextEdit.ExtraSelection())
            selection.cursor = self._at(line)
            selection.format.setBackground(QColor(blend(theme.canvas, theme.bad, 0.3)))
            selection.format.setProperty(QTextFormat.Property.FullWidthSelection, True)
        self.setExtraSelections(selections)
        if errors:
            self.go_to(min(errors))

    def go_to(self, line: int) -> None:
        self.setTextCursor(self._at(line))
        self.centerCursor()

    def replace_all(self, source: str) -> None:
        """As one step that Ctrl+Z in the editor takes back."""
        if source != self.toPlainText():
            line, cursor = self.textCursor().blockNumber() + 1, self.textCursor()
            cursor.select(QTextCursor.SelectionType.Document)
            cursor.insertText(source)
            self.go_to(line)

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        inside = self.contentsRect()
        self._gutter.setGeometry(inside.left(), inside.top(), self.viewportMargins().left(), self.viewport().height())

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() != QEvent.Type.Paint or watched is not self._gutter:
            return super().eventFilter(watched, event)
        theme, block, wrong = current_theme(), self.firstVisibleBlock(), self.wrong_lines
        with QPainter(self._gutter) as painter:
            painter.setFont(self.font())
            while block.isValid():
                area = self.blockBoundingGeometry(block).translated(self.contentOffset())
                if area.top() > self._gutter.height():
                    break
                line = block.blockNumber() + 1
                painter.setPen(QColor(theme.bad if line in wrong else blend(theme.panel, theme.muted, 0.6)))
                room = QRectF(0, area.top(), self._gutter.width() - 4, area.height())
                painter.drawText(room, Qt.AlignmentFlag.AlignRight, str(line))
                block = block.next()
        return True

    def _at(self, line: int) -> QTextCursor:
        return QTextCursor(self.document().findBlockByNumber(min(max(line, 1), self.blockCount()) - 1))


class _Highlighter(QSyntaxHighlighter):
    def highlightBlock(self, text: str) -> None:
        for token in _TOKENS.finditer(text):
            self.setFormat(token.start(), len(token[0]), QColor(getattr(current_theme(), str(token.lastgroup))))
