"""The GLSL that a step ran."""

import re

from PySide6.QtGui import QColor, QFontDatabase, QSyntaxHighlighter
from PySide6.QtWidgets import QPlainTextEdit

from onnxscope.debugger import StepRecord
from onnxscope_app.gui.widgets import current_theme

_TOKENS = re.compile(
    r"(?P<muted>//.*)|(?P<good>^\s*#\w+)|(?P<b>\b\d[\w.]*)"
    r"|(?P<a>\b(?:if|else|for|while|return|break|continue|const|uniform|layout|buffer|shared|struct|readonly|writeonly"
    r"|restrict|precise|in|out|inout|void|bool|float|double|u?int(?:64_t)?|[biud]?vec[234])\b)"
)
"""Each group is named for its colour in the theme."""


class ShaderView(QPlainTextEdit):
    def __init__(self) -> None:
        super().__init__(readOnly=True)
        font = QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont)
        font.setFamilies(["Cascadia Mono", "Consolas", "Menlo", "DejaVu Sans Mono", font.family()])
        font.setPointSizeF(self.font().pointSizeF() - 1)
        self.setFont(font)
        self._highlighter = _Highlighter(self.document())

    def show_step(self, record: StepRecord | None) -> None:
        lanes = record.lanes.items() if record else ()
        sources = [
            f"// Lane {name.upper()}, program {i} of {len(lane.execution.shaders)}\n{source}"
            for name, lane in lanes
            for i, source in enumerate(lane.execution.shaders, 1)
        ]
        nothing = (
            "// No shader ran: this step was on the CPU, or only gave a buffer a new shape."
            if record
            else "// The GLSL is shown here once the node has run on the GPU."
        )
        self.setLineWrapMode(self.LineWrapMode.NoWrap if sources else self.LineWrapMode.WidgetWidth)
        self.setPlainText("\n\n".join(sources) or nothing)


class _Highlighter(QSyntaxHighlighter):
    def highlightBlock(self, text: str) -> None:
        for token in _TOKENS.finditer(text):
            self.setFormat(token.start(), len(token[0]), QColor(getattr(current_theme(), str(token.lastgroup))))
