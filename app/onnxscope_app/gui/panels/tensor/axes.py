"""The indices and the names along a heatmap's edges."""

from collections.abc import Iterator, Sequence

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QPainter

from onnxscope import text
from onnxscope.model import Signature
from onnxscope.tensors.slicing import Slicing

LINE = 12
"""The height of a line of an axis."""
DIGIT = 7
_LETTERS = 10
_Align = Qt.AlignmentFlag


def names(slicing: Slicing, declared: Signature | None) -> tuple[str, str]:
    """Of the rows and the columns: the axis, with the model's name for it if there is one."""
    dims = declared.shape if declared and declared.shape and len(declared.shape) == len(slicing.shape) else None

    def name(axis: int | None) -> str:
        own = dims[axis] if dims and axis is not None else None
        named = isinstance(own, str) and not own.startswith("unk__")
        return "" if axis is None else f"{own} (axis {axis})" if named else f"axis {axis}"

    return name(slicing.rows), name(slicing.columns)


def left_margin(rows: int, labels: Sequence[str] = ()) -> int:
    return LINE + 4 + DIGIT * max(len(str(rows - 1)), _width(labels))


def paint_rows(painter: QPainter, frame: QRectF, image: QRectF, count: int, name: str, labels: Sequence[str]) -> None:
    """`labels` stand in place of the indices."""
    margin = left_margin(count, labels)
    for index, y in _ticks(frame.top(), frame.bottom(), image.top(), image.height(), count, 10 if labels else 26):
        room = QRectF(frame.left() - margin, y - LINE / 2, margin - 4, LINE)
        painter.drawText(room, _Align.AlignRight | _Align.AlignVCenter, _label(labels, index))
    painter.save()
    painter.translate(frame.left() - margin, frame.center().y())
    painter.rotate(-90)
    _centred(painter, 0, 0, max(frame.height(), 60), name)
    painter.restore()


def paint_columns(
    painter: QPainter, frame: QRectF, image: QRectF, count: int, name: str, labels: Sequence[str]
) -> None:
    apart = 4 * _width(labels) + 4 if labels else 20 + DIGIT * len(str(count))
    for index, x in _ticks(frame.left(), frame.right(), image.left(), image.width(), count, apart):
        _centred(painter, x, frame.bottom() + 1, max(image.width() / count, apart), _label(labels, index))
    _centred(painter, frame.center().x(), frame.bottom() + LINE, max(frame.width(), 60), name)


def _width(labels: Sequence[str]) -> int:
    return min(max(map(len, labels), default=0), _LETTERS)


def _label(labels: Sequence[str], index: int) -> str:
    token = labels[index] if index < len(labels) else str(index)
    return (text.visible(token).strip() or "␣")[:_LETTERS]


def _ticks(first: float, last: float, start: float, size: float, count: int, apart: int) -> Iterator[tuple[int, float]]:
    """Round indices whose cells' centres are seen between `first` and `last`, each with that centre."""
    cell = size / count
    step = next(s for power in range(12) for digit in (1, 2, 5) if (s := digit * 10**power) * cell >= apart)
    for index in range(int((first - start) / cell) // step * step, min(int((last - start) / cell) + 1, count), step):
        if first <= (centre := start + (index + 0.5) * cell) <= last:
            yield index, centre


def _centred(painter: QPainter, x: float, top: float, width: float, words: str) -> None:
    words = painter.fontMetrics().elidedText(words, Qt.TextElideMode.ElideMiddle, int(width))
    painter.drawText(QRectF(x - width / 2, top, width, LINE), _Align.AlignCenter, words)
