"""Small widgets that the panels share, and the look of plain Qt widgets."""

import html
from collections.abc import Callable, Iterable
from importlib.resources import files
from string import Template

from PySide6.QtCore import QSize, Qt, Signal
from PySide6.QtGui import QAction, QColor, QIcon, QPainter, QPaintEvent, QPalette, QPixmap
from PySide6.QtSvg import QSvgRenderer
from PySide6.QtWidgets import (
    QApplication,
    QButtonGroup,
    QHBoxLayout,
    QLabel,
    QMenu,
    QSizePolicy,
    QToolButton,
    QWidget,
)

from onnxscope.tensors import Summary
from onnxscope.text import number, shape
from onnxscope_resources.theme import DARK, Theme

_ICON_INK = "#808999"
_theme = DARK


def brief(summary: Summary) -> str:
    """A tensor in a few words: its one value, or its shape and range."""
    of = summary.statistics
    if not (of and of.count and summary.shape is not None):
        return summary.description
    oddities = [f"{count:,} {word}" for count, word in ((of.nans, "NaN"), (of.infs, "inf")) if count]
    span = " to ".join(dict.fromkeys(map(number, (of.minimum, of.maximum))))
    values = ", ".join(([span] if of.nonfinite < of.count else []) + oddities)
    return values if of.count == 1 else f"{shape(summary.shape)}, {values}"


def tooltip(text: str) -> str:
    """Qt guesses whether a tooltip is markup, so text from a model goes in escaped."""
    return f"<p style='white-space:pre-wrap'>{html.escape(text)}</p>" if text else ""


def caption(text: str) -> str:
    """For a button, tab or menu item, where a lone ampersand would vanish."""
    return text.replace("&", "&&")


def copy(words: str) -> None:
    QApplication.clipboard().setText(words)


def set_tone(widget: QWidget, tone: str) -> None:
    """Colours text by meaning: muted, a, b, good, warning or bad; or styles it as a title or a heading."""
    if widget.property("tone") != tone:
        widget.setProperty("tone", tone)
        widget.style().unpolish(widget)
        widget.style().polish(widget)


class Label(QLabel):
    """Never reads its text as markup."""

    def __init__(self, text: str = "", tone: str = "", *, wrap: bool = False) -> None:
        super().__init__()
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setWordWrap(wrap)
        self.setProperty("tone", tone)
        self.setText(text)


class ElidedLabel(Label):
    """One line that gives way to its neighbours. The whole text is its tooltip."""

    def __init__(self, text: str = "", tone: str = "", mode: Qt.TextElideMode = Qt.TextElideMode.ElideRight) -> None:
        super().__init__(text, tone)
        self._mode = mode

    def setText(self, text: str) -> None:
        super().setText(text)
        self.setToolTip(tooltip(text))

    def minimumSizeHint(self) -> QSize:
        return QSize(0, super().minimumSizeHint().height())

    def paintEvent(self, event: QPaintEvent) -> None:
        area = self.contentsRect()
        with QPainter(self) as painter:
            painter.drawText(
                area, self.alignment(), self.fontMetrics().elidedText(self.text(), self._mode, area.width())
            )


class Legend(QLabel):
    def __init__(self, *, wrap: bool = True) -> None:
        super().__init__(wordWrap=wrap, textFormat=Qt.TextFormat.RichText)
        self.setMinimumWidth(1)

    def explain(self, entries: Iterable[tuple[str, str]], theme: Theme) -> None:
        """Each is a colour, or none, and what it means."""
        items = (
            f"<span style='color:{colour}'>■</span>&nbsp;" * bool(colour) + html.escape(words).replace(" ", "&nbsp;")
            for colour, words in entries
        )
        self.setText(f"<span style='color:{theme.muted}; font-size:11px'>{'&nbsp;&nbsp; '.join(items)}</span>")


class Chip(QToolButton):
    """A rounded button: for an action, a menu, or a plain click."""

    def __init__(
        self,
        source: str | QAction = "",
        clicked: Callable[[], object] | None = None,
        *,
        checkable: bool = False,
        menu: QMenu | None = None,
    ) -> None:
        super().__init__()
        self.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        self.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        if isinstance(source, QAction):
            self.setDefaultAction(source)
        else:
            self.setText(caption(source))
            self.setCheckable(checkable)
        if self.icon().isNull():
            self.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextOnly)
        if clicked:
            self.clicked.connect(clicked)
        if menu:
            menu.setParent(self, menu.windowFlags())
            self.setMenu(menu)
            self.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)
            self.setProperty("drops", True)
            menu.aboutToHide.connect(self._forget_pointer)

    def _forget_pointer(self) -> None:
        """Qt tells a button nothing when the pointer leaves it for its menu, so it would stay lit."""
        self.setAttribute(Qt.WidgetAttribute.WA_UnderMouse, False)


class ChipBar(QWidget):
    """A row of chips of which one is chosen."""

    chosen = Signal(int)

    def __init__(self, captions: Iterable[str]) -> None:
        super().__init__()
        self.chips = [Chip(text, checkable=True) for text in captions]
        self._group = QButtonGroup(self)
        layout = row(*self.chips)
        self.setLayout(layout)
        for index, chip in enumerate(self.chips):
            self._group.addButton(chip, index)
        self.chips[0].setChecked(True)
        self._group.idClicked.connect(self.chosen)

    @property
    def index(self) -> int:
        return self._group.checkedId()

    def choose(self, index: int) -> None:
        self.chips[index].click()


def row(*items: QWidget | None, margin: int = 0) -> QHBoxLayout:
    """Side by side. None is a stretch."""
    layout = QHBoxLayout()
    layout.setContentsMargins(margin, margin, margin, margin)
    layout.setSpacing(6)
    for item in items:
        if item is None:
            layout.addStretch()
        else:
            layout.addWidget(item)
    return layout


def blend(base: str, other: str, share: float) -> str:
    x, y = QColor(base), QColor(other)
    channels = zip((x.red(), x.green(), x.blue()), (y.red(), y.green(), y.blue()), strict=True)
    return "#" + "".join(f"{round(start + share * (end - start)):02x}" for start, end in channels)


def icon(name: str, colour: str = _ICON_INK) -> QIcon:
    drawing = (files("onnxscope_resources") / "icons" / f"{name}.svg").read_text().replace(_ICON_INK, colour)
    result = QIcon()
    for mode, opacity in ((QIcon.Mode.Normal, 1.0), (QIcon.Mode.Disabled, 0.3)):
        pixmap = QPixmap(56, 56)
        pixmap.fill(Qt.GlobalColor.transparent)
        with QPainter(pixmap) as painter:
            painter.setOpacity(opacity)
            QSvgRenderer(drawing.encode()).render(painter)
        result.addPixmap(pixmap, mode)
    return result


def current_theme() -> Theme:
    return _theme


def apply_theme(theme: Theme) -> None:
    """To every plain widget of the application."""
    global _theme
    _theme = theme
    application = QApplication.instance()
    assert isinstance(application, QApplication)
    resources = files("onnxscope_resources")
    colours = vars(theme) | {
        "hover": blend(theme.raised, theme.text, 0.09),
        "faint": blend(theme.panel, theme.muted, 0.55),
        "icons": str(resources / "icons").replace("\\", "/"),
        **{f"{tone}_wash": blend(theme.canvas, getattr(theme, tone), 0.17) for tone in ("good", "warning", "bad")},
    }
    sheet = Template((resources / "window.qss").read_text()).substitute(colours)
    if sheet == application.styleSheet():
        return
    role = QPalette.ColorRole
    palette = QPalette(QColor(theme.raised), QColor(theme.panel))
    for roles, colour in (
        ((role.WindowText, role.Text, role.ButtonText, role.HighlightedText, role.ToolTipText), theme.text),
        ((role.Base,), theme.canvas),
        ((role.AlternateBase,), theme.panel),
        ((role.ToolTipBase,), theme.raised),
        ((role.Highlight,), theme.selected),
        ((role.PlaceholderText,), theme.muted),
        ((role.Link, role.Accent), theme.a),
    ):
        for each in roles:
            palette.setColor(each, QColor(colour))
    for each in (role.WindowText, role.Text, role.ButtonText):
        palette.setColor(QPalette.ColorGroup.Disabled, each, QColor(colours["faint"]))
    if not application.styleSheet():
        application.setStyle("Fusion")
    application.setPalette(palette)
    application.setStyleSheet(sheet)
