"""The path of an error as a list to step along, beside what its element saw of the input picture."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from PySide6.QtCore import QRectF, Qt, Signal
from PySide6.QtGui import QColor, QPainter, QPaintEvent, QPen, QResizeEvent
from PySide6.QtWidgets import QVBoxLayout, QWidget

from onnxscope import text
from onnxscope.analysis.trace.field import Box, field
from onnxscope.analysis.trace.follow import Hop
from onnxscope.debugger import LaneName
from onnxscope_app.gui.colours import InputPicture, input_picture
from onnxscope_app.gui.panels.lists.table import Column, Table
from onnxscope_app.gui.session.mirror import Mirror
from onnxscope_app.gui.session.requests import Engine, Read
from onnxscope_app.gui.widgets import ElidedLabel, Label, current_theme, row

Fields = tuple[Mapping[str, Box], Mapping[str, Box]]
"""The whole one, and the one without the statistics of whole tensors."""


class PathPanel(QWidget):
    chosen = Signal(int, str, int)
    """The step, the name of its result, and a flat index."""

    def __init__(self, run: Mirror) -> None:
        super().__init__()
        self._run = run
        self.ending, self.picture, self.caption = ElidedLabel(), FieldPicture(), Label(tone="muted", wrap=True)
        self.table = Table[Hop](
            [
                Column("Node", lambda hop: f"{hop.record.node}{' (edited)' * hop.record.edited}", 34, self._tone),
                Column("Element", lambda hop: str(list(hop.index)), 16),
                Column("A", lambda hop: _value(hop, "a"), 12, numeric=True),
                Column("B", lambda hop: _value(hop, "b"), 12, numeric=True),
                Column("Added here", lambda hop: _share(hop.own), 10, numeric=True),
                Column("From the next", lambda hop: _share(hop.carried), 12, numeric=True),
                Column("", lambda hop: ", in ".join(reversed(hop.record.place))),
            ],
            "Show a tensor that is wrong, or click one of its cells, and press Ctrl+T to follow the error back.",
        )
        self.caption.setFixedWidth(170)
        left, layout = QVBoxLayout(), row(self.picture, self.caption)
        left.setSpacing(2)
        left.addWidget(self.ending)
        left.addWidget(self.table)
        layout.insertLayout(0, left, 1)
        layout.setContentsMargins(8, 2, 10, 2)
        self.setLayout(layout)
        self.setFocusProxy(self.table)
        self.table.chosen.connect(self.go)
        run.followed.connect(self._fill)
        self._fill()

    def go(self, place: int) -> None:
        hop = self.table.rows[place]
        self.table.highlight(place)
        self.chosen.emit(hop.record.index, hop.name, hop.flat)
        if self._run.setup and input_picture(self._run.setup.inputs):
            self._run.worker.ask(ReadFields(hop), self._outline)

    def _fill(self) -> None:
        path = self._run.path
        self._run.worker.forget(ReadFields)
        self.table.show_rows(path.hops if path else ())
        self.ending.setText(path.ending if path else "")
        self.ending.setVisible(path is not None)
        self._outline(({}, {}))

    def _outline(self, fields: Fields) -> None:
        inputs = self._run.setup.inputs if self._run.setup and fields[0] else {}
        found = input_picture({name: array for name, array in inputs.items() if name in fields[0]})
        for widget in (self.picture, self.caption):
            widget.setVisible(found is not None)
        if found:
            whole, near = (_area(found, each[found.name]) if found.name in each else None for each in fields)
            assert whole
            picture = input_picture({found.name: inputs[found.name]}, fields[0][found.name][0][0]) or found
            self.picture.present(picture, whole, near or whole)
            words = f"It sees {_words(near or whole, found)} of {text.ending(found.name)}"
            more = f", and {_words(whole, found)} through means and the like" if near and near != whole else ""
            self.caption.setText(f"{words}{more}.")

    def _tone(self, hop: Hop) -> str:
        return "bad" if (path := self._run.path) and path.born and hop is path.hops[-1] else ""


class FieldPicture(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._picture: InputPicture | None = None
        self.whole = self.near = QRectF()
        """In the picture's pixels."""
        self.setAccessibleName("Receptive field")

    def present(self, picture: InputPicture, whole: QRectF, near: QRectF) -> None:
        self._picture, self.whole, self.near = picture, whole, near
        self.update()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.setFixedWidth(min(self.height(), 360))

    def paintEvent(self, event: QPaintEvent) -> None:
        if not self._picture:
            return
        image, theme = self._picture.image, current_theme()
        scale = min((self.width() - 4) / image.width(), (self.height() - 4) / image.height())

        def shown(area: QRectF) -> QRectF:
            return QRectF(area.topLeft() * scale, area.size() * scale).translated(2, 2)

        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
            painter.drawImage(shown(QRectF(image.rect())), image)
            painter.fillRect(shown(QRectF(image.rect())), QColor(0, 0, 0, 90))
            painter.drawImage(shown(self.near), image, self.near)
            for area, style in ((self.whole, Qt.PenStyle.DashLine), (self.near, Qt.PenStyle.SolidLine)):
                painter.setPen(QPen(QColor(theme.bad), 1.5, style))
                painter.drawRect(shown(area).adjusted(-1, -1, 1, 1))


@dataclass(frozen=True)
class ReadFields(Read[Fields]):
    hop: Hop

    def perform(self, engine: Engine) -> Fields:
        element = engine.stepper, self.hop.name, self.hop.index, self.hop.record.index
        return field(*element), field(*element, near=True)


def _area(picture: InputPicture, box: Box) -> QRectF:
    (top, left), (bottom, right) = ([corner[axis or 0] for axis in picture.slicing.axes[1:]] for corner in box)
    return QRectF(left, top, right + 1 - left, bottom + 1 - top)


def _words(area: QRectF, picture: InputPicture) -> str:
    if area == QRectF(picture.image.rect()):
        return "all"
    return f"rows {area.top():.0f} to {area.bottom() - 1:.0f} and columns {area.left():.0f} to {area.right() - 1:.0f}"


def _value(hop: Hop, lane: LaneName) -> str:
    value = hop.values.get(lane)
    return "–" if value is None else f"{value:.7g}" if math.isfinite(value) else text.number(value)


def _share(share: float | None) -> str:
    return "–" if share is None else f"{round(100 * share):,}%"
