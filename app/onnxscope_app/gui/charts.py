"""What the charts share: pyqtgraph's views and axes in the window's theme, and their export."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QEvent, QPointF, Qt
from PySide6.QtGui import QAction, QFont

from onnxscope import text
from onnxscope.errors import InputError
from onnxscope.tensors.colours import Scale
from onnxscope_app.gui.dialogs.common import choose_file, tell
from onnxscope_app.gui.pictures import save_drawing
from onnxscope_resources.theme import DARK, Theme

Ticks = Callable[[float, float, int], Sequence[tuple[float, str]]]
"""From the range in view and how many labels fit, their places and words."""


def round_numbers(low: float, high: float, most: int, least_step: float = 0.0) -> list[float]:
    """Multiples of 1, 2 or 5 times a power of ten."""
    if not 0 < (rough := max(high / most - low / most, least_step)) < 1e307:
        return []
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(power * digit for digit in (1, 2, 5, 10) if power * digit >= rough)
    return [step * n for n in range(math.ceil(low / step), math.floor(high / step) + 1)]


def indices(first: int = 0) -> Ticks:
    """For items that each take one unit of the axis, and are counted from `first`."""
    return lambda low, high, most: [
        (n - first + 0.5, f"{n:,.0f}") for n in round_numbers(low + first - 0.5, high + first - 0.5, most, 1)
    ]


def along(scale: Scale) -> Ticks:
    """For an axis of positions on a scale. Qt's own coordinates would overflow on a tensor's extremes."""

    def ticks(start: float, end: float, most: int) -> list[tuple[float, str]]:
        low, high = scale.value(max(start, 0)), scale.value(min(end, 1))
        tries = (round_numbers(low, high, most + more) for more in range(4))
        values = next((each for each in tries if len(each) > 2), round_numbers(low, high, most))
        if scale.log and (reach := max(-low, high)) > 0:
            top = math.floor(math.log10(reach))
            powers = [sign * 10.0**power for power in range(top, top - 4, -1 - (most < 6)) for sign in (-1, 1)]
            values = max([value for value in (0, *powers) if low <= value <= high], values[:2], key=len)
        words = [text.number(value) for value in values]
        words = words if len(set(words)) == len(words) else [f"{value:.9g}" for value in values]
        return list(zip(scale.position(np.array(values, float)).tolist(), words, strict=True))

    return ticks


class Axis(pg.AxisItem):  # type: ignore[misc]
    def __init__(self, side: str, box: pg.ViewBox, ticks: Ticks) -> None:
        self._ticks_of, self._words = ticks, dict[float, str]()
        super().__init__(side, linkView=box, maxTickLength=3)
        font = QFont()
        font.setPixelSize(10)
        self.setStyle(tickFont=font, hideOverlappingLabels=side == "bottom", tickTextOffset=2)
        self.setHeight(17) if side == "bottom" else self.setWidth(56)

    def relabel(self, ticks: Ticks) -> None:
        self._ticks_of, self.picture = ticks, None
        self.update()

    def tickValues(self, low: float, high: float, size: float) -> list[tuple[int, list[float]]]:
        self._words = dict(self._ticks_of(low, high, max(int(size / (60 if self.orientation == "bottom" else 18)), 2)))
        return [(1, list(self._words))]

    def tickStrings(self, values: list[float], *_: Any) -> list[str]:
        return [self._words[value] for value in values]


class Chart(pg.GraphicsLayoutWidget):  # type: ignore[misc]
    """The wheel zooms along x, and a drag pans. Whoever changes its items calls `invalidate`.

    Left to itself, each scene that changes has the whole window composed again at once, which with a software driver
    takes longer than a step.
    """

    surface = "canvas"

    def __init__(self, name: str) -> None:
        super().__init__()
        self.theme = DARK
        self._axes: list[Axis] = []
        self.ci.setContentsMargins(0, 2, 8, 0)
        self.ci.setSpacing(0)
        self.setAccessibleName(name)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.ActionsContextMenu)
        self.export_action = QAction(f"Export the {name} as a picture…", self)
        self.export_action.triggered.connect(self._ask_where)
        self.addAction(self.export_action)
        self.setBackground(None)
        self.setViewportUpdateMode(self.ViewportUpdateMode.NoViewportUpdate)

    def invalidate(self) -> None:
        self.viewport().update()

    def viewportEvent(self, event: QEvent) -> bool:
        if event.isInputEvent() or event.type() == QEvent.Type.Leave:
            self.viewport().update()
        return bool(super().viewportEvent(event))

    def add_box(self, row: int, column: int = 1) -> pg.ViewBox:
        box = self.addViewBox(row, column, enableMenu=False, defaultPadding=0)
        box.setMouseEnabled(y=False)
        box.setRange(xRange=(0, 1), yRange=(0, 1))
        box.sigXRangeChanged.connect(self.invalidate)
        box.sigResized.connect(self.invalidate)
        return box

    def add_axis(self, side: str, box: pg.ViewBox, ticks: Ticks) -> Axis:
        ((row, column),) = self.ci.items[box]
        self._axes.append(axis := Axis(side, box, ticks))
        self.addItem(axis, *((row + 1, column) if side == "bottom" else (row, column - 1)))
        return axis

    def set_theme(self, theme: Theme) -> None:
        if theme is not self.theme or self.backgroundBrush().style() == Qt.BrushStyle.NoBrush:
            self.theme = theme
            self.setBackground(getattr(theme, self.surface))
            for axis in self._axes:
                axis.setPen(theme.border)
                axis.setTextPen(theme.muted)
            self.invalidate()

    def x_at(self, box: pg.ViewBox, point: QPointF) -> float:
        return float(box.mapSceneToView(self.mapToScene(point.toPoint())).x())

    def export(self, path: Path) -> None:
        save_drawing(self.viewport().size(), self.render, path)

    def _ask_where(self) -> None:
        def export(path: str) -> None:
            try:
                self.export(Path(path))
            except InputError as error:
                tell(self, "Cannot export the chart", str(error))

        choose_file(self.window(), "Export the chart", "Pictures (*.png *.svg)", export, suffix="png")


def added(box: pg.ViewBox, item: Any) -> Any:
    box.addItem(item, ignoreBounds=True)
    return item


def bars(box: pg.ViewBox) -> pg.BarGraphItem:
    return added(box, pg.BarGraphItem(x0=[], width=1, height=[], pen=pg.mkPen(None)))


def place(line: pg.InfiniteLine, at: float | None, pen: Any) -> None:
    line.setVisible(at is not None)
    line.setPen(pen)
    line.setPos(at or 0)
