"""The inspector's rich text. Every string passes through `span`, which escapes it."""

import html
import re
from collections.abc import Iterable, Sequence

from PySide6.QtCore import Qt
from PySide6.QtGui import QTextOption
from PySide6.QtWidgets import QTextBrowser

from onnxscope.debugger import LaneName
from onnxscope_resources.theme import Theme

Cell = tuple[str, str] | tuple[str, str, str]
"""Text, the name of its colour in the theme, and perhaps where a click on it leads."""
Rows = Iterable[Sequence[Cell]]

_NUMBER, _WHOLE = re.compile(r"[-+.\de]{1,16}"), "style='white-space:nowrap'"


class Page(QTextBrowser):
    def __init__(self) -> None:
        super().__init__(openLinks=False)
        self._markup = ""
        self.setWordWrapMode(QTextOption.WrapMode.WrapAtWordBoundaryOrAnywhere)
        self.document().setDocumentMargin(1)

    def write(self, markup: str) -> None:
        """Keeps the place that the user has scrolled to, so that one row can be watched while stepping."""
        if markup != self._markup:
            bar, policy = self.verticalScrollBar(), Qt.ScrollBarPolicy
            self._markup, scrolled = markup, bar.value()
            if bar.maximum():  # The bar would go with the old text and come back with the new, each time for a layout.
                self.setVerticalScrollBarPolicy(policy.ScrollBarAlwaysOn)
            self.setHtml(markup)
            self.setVerticalScrollBarPolicy(policy.ScrollBarAsNeeded)
            bar.setValue(scrolled)


def ruled(sections: Iterable[str], theme: Theme) -> str:
    return f"<hr style='background-color:{theme.border}'>".join(filter(None, sections))


def paragraphs(cells: Iterable[Cell], theme: Theme) -> str:
    return "".join(f"<p style='margin:0 0 6px'>{span(cell, theme)}</p>" for cell in cells if cell[0])


def heading(lanes: Iterable[LaneName]) -> Sequence[Cell]:
    return [("", "muted"), *((name.upper(), name) for name in lanes)]


def table(rows: Rows, theme: Theme) -> str:
    """Three columns. The last cell of a shorter row takes the rest."""
    lines = []
    for cells in rows:
        layouts = {1: ["colspan=3"], 2: ["width=36%", "colspan=2"], 3: ["width=36%", "width=32%", "width=32%"]}
        marked = (
            f"<td {how} {_WHOLE * bool(_NUMBER.fullmatch(cell[0]))}>{span(cell, theme)}</td>"
            for cell, how in zip(cells, layouts[len(cells)], strict=True)
        )
        lines.append(f"<tr>{''.join(marked)}</tr>")
    return f"<table width=100% cellspacing=0 cellpadding=2>{''.join(lines)}</table>" if lines else ""


def span(cell: Cell, theme: Theme) -> str:
    content, tone, *link = cell
    weight = "bold" if tone in ("a", "b") else "normal"
    words = f"<span style='color:{getattr(theme, tone)};font-weight:{weight}'>{html.escape(content)}</span>"
    return f"<a href='{link[0]}'>{words}</a>" if link else words
