"""The lines under the heatmaps: their colour bars, and the values under the pointer."""

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from onnxscope import text
from onnxscope.tensors.colours import Colouring, palette
from onnxscope_app.gui.tensor.look import Look, symbol, written
from onnxscope_app.gui.tensor.picture import to_image
from onnxscope_app.gui.tensor.reader import Patch, Reader
from onnxscope_app.gui.tensor.scene import Series, ShownPlane
from onnxscope_app.gui.widgets import ElidedLabel, row


class ColourBars(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._scene: ShownPlane | None = None
        self._look = Look()
        self._with_gap = False
        self.setFixedHeight(self.fontMetrics().height() + 2)

    def present(self, scene: ShownPlane | None, look: Look, with_gap: bool = False) -> None:
        self._scene, self._look, self._with_gap = scene, look, with_gap
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        if not (scene := self._scene):
            return
        area, look = QRectF(self.rect()), self._look
        colouring = look.colouring(scene, "a")
        with QPainter(self) as painter:
            painter.setPen(look.theme.muted)
            if self._with_gap and "gap" in scene.pictures:
                third = (area.width() + 8) / 3
                if scene.extremes("gap")[1] > 0:
                    _paint_bar(painter, area.adjusted(2 * third, 0, 0, 0), look.colouring(scene, "gap"), scene.rgb)
                area.setWidth(2 * third - 24)
            for name, colour in (("NaN", colouring.nan), ("inf", colouring.inf)):
                _label(painter, area, name, right=True)
                swatch = QRectF(area.right() - 10, round(area.center().y()) - 5, 10, 10)
                painter.fillRect(swatch.adjusted(-1, -1, 1, 1), look.theme.border)
                painter.fillRect(swatch, colour)
                area.setRight(swatch.left() - 14)
            _paint_bar(painter, area, colouring, scene.rgb)


class Readout(QWidget):
    """Reads one element of each lane."""

    def __init__(self, reader: Reader) -> None:
        super().__init__()
        self.index = ElidedLabel(tone="muted")
        self.values: dict[Series, ElidedLabel] = {
            "a": ElidedLabel(tone="a"),
            "b": ElidedLabel(tone="b"),
            "gap": ElidedLabel(),
        }
        self._reader = reader
        layout = row(self.index, *self.values.values(), None)
        layout.setSpacing(16)
        self.setLayout(layout)

    def present(self, scene: ShownPlane | None, cell: tuple[int, int] | None) -> None:
        if scene and cell:
            rows, columns = (range(at, at + 1) for at in cell)
            self._reader.ask(
                "pointer", lambda _: Patch.read(scene.planes, rows, columns), lambda p: self._show(scene, p)
            )
        else:
            self._reader.cancel("pointer")
            for label in (self.index, *self.values.values()):
                label.setText("")
            self.index.setText("Point to read a value, scroll to zoom, drag to pan.")

    def _show(self, scene: ShownPlane, patch: Patch) -> None:
        cell = patch.rows.start, patch.columns.start
        index = [str(at) for at in scene.slicing.element(*cell)]
        if scene.rgb and scene.slicing.channels is not None:
            index[scene.slicing.channels] = ":3"
        self.index.setText(f"[{', '.join(index)}]")
        for series, label in self.values.items():
            found = ", ".join(written(value, brief=scene.rgb or series == "gap") for value in patch.at(series, *cell))
            label.setText(f"{symbol(scene, series)}  {found or '–'}" if series in scene.planes else "")


def _paint_bar(painter: QPainter, area: QRectF, colouring: Colouring, rgb: bool) -> None:
    scale = colouring.scale
    _label(painter, area, text.number(scale.low))
    _label(painter, area, text.number(scale.high) + (" log" if scale.log else ""), right=True)
    if area.width() > 0:
        bar = QRectF(area.left(), round(area.center().y()) - 4, area.width(), 8)
        painter.drawImage(bar, to_image(palette("grey" if rgb else colouring.map)[None]))


def _label(painter: QPainter, area: QRectF, words: str, *, right: bool = False) -> None:
    """At one end of `area`, which gives up the room."""
    side = Qt.AlignmentFlag.AlignRight if right else Qt.AlignmentFlag.AlignLeft
    painter.drawText(area, side | Qt.AlignmentFlag.AlignVCenter, words)
    taken = painter.fontMetrics().horizontalAdvance(words) + 6
    area.adjust(0 if right else taken, 0, -taken if right else 0, 0)
