"""One row of both lanes as curves, over their difference."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyqtgraph as pg
from pyqtgraph.GraphicsScene.mouseEvents import MouseClickEvent
from PySide6.QtCore import QEvent, QPointF, Qt, Signal
from PySide6.QtGui import QMouseEvent

from onnxscope.tensors import Array
from onnxscope.tensors.colours import Scale
from onnxscope.tensors.planes import Planes, as_real, block_for
from onnxscope_app.gui.charts import Chart, added, along, indices, place
from onnxscope_app.gui.panels.tensor.look import Look
from onnxscope_app.gui.panels.tensor.scene import Series, ShownPlane
from onnxscope_app.gui.session.requests import Engine, Read
from onnxscope_app.gui.session.worker import Worker

_POINTS = 1024
_DOTTED_UP_TO = 100


@dataclass(frozen=True)
class Curve:
    """Where elements outnumber pixels it passes through the extremes of each block, so that no spike is lost."""

    columns: Array
    values: Array

    @staticmethod
    def read(planes: Planes, row: int, first: int, end: int) -> Curve:
        block = block_for(end - first, _POINTS)
        first -= first % block
        part = planes.cut(slice(1), slice(row, row + 1), slice(first, end))
        if 0 in part.shape:
            return Curve(np.empty(0), np.empty(0))
        edges = [part] if block == 1 else [part.shrink(1, block, centre) for centre in (math.inf, -math.inf)]
        values = np.stack([as_real(edge.numpy()).ravel() for edge in edges], 1)
        return Curve(np.repeat(first + block * (np.arange(len(values)) + 0.5), len(edges)), values.ravel())


@dataclass(frozen=True)
class ReadCurves(Read[dict[Series, Curve]]):
    progressive = True
    scene: ShownPlane
    first: int
    end: int

    def perform(self, engine: Engine) -> dict[Series, Curve]:
        return {key: Curve.read(each, self.scene.row, self.first, self.end) for key, each in self.scene.planes.items()}


class LinePlot(Chart):
    pointed = Signal(object)
    """With the cell under the pointer, or None."""
    clicked = Signal(int, int)

    def __init__(self, worker: Worker) -> None:
        super().__init__("line plot")
        self.curves: dict[Series, Curve] = {}
        self._worker = worker
        self._scene: ShownPlane | None = None
        self._look = Look()
        self._length = 0
        self.lanes, gap = self.add_box(0), self.add_box(1)
        self._boxes = {self.lanes: ("a", "b"), gap: ("gap",)}
        self._scales = {box: self.add_axis("left", box, along(Scale(0, 1))) for box in self._boxes}
        self.add_axis("bottom", gap, indices())
        self.ci.layout.setRowStretchFactor(0, 2)
        self.ci.layout.setRowSpacing(0, 12)
        gap.setXLink(self.lanes)
        self.lanes.sigXRangeChanged.connect(self._fetch)
        self._marks = [added(box, pg.InfiniteLine()) for box in self._boxes]
        self.scene().sigMouseClicked.connect(self._click)
        self._items: list[tuple[pg.ViewBox, pg.GraphicsObject]] = []

    def present(self, scene: ShownPlane | None, look: Look, marked: tuple[int, int] | None = None) -> None:
        changed, restyled = scene is not self._scene, look != self._look
        self._scene, self._look = scene, look
        self.set_theme(look.theme)
        if changed:
            self._worker.forget(ReadCurves)
        if not scene:
            return
        if scene.extent[1] != self._length:
            self._length = scene.extent[1]
            for box in self._boxes:
                box.setLimits(xMin=0, xMax=self._length, minXRange=min(8, self._length))
            self.fit()
        at = marked[1] + 0.5 if marked and marked[0] == scene.row else None
        for line in self._marks:
            place(line, at, pg.mkPen(look.theme.bad, style=Qt.PenStyle.DashLine))
        self.invalidate()
        if changed or restyled:
            self._fetch()

    def fit(self) -> None:
        self.lanes.setXRange(0, self._length or 1)

    def close_in(self) -> None:
        self.lanes.setXRange(self._marks[0].value() - 32, self._marks[0].value() + 32)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        super().mouseMoveEvent(event)
        if self._scene:
            self.pointed.emit((self._scene.row, self._column(event.position())))

    def leaveEvent(self, event: QEvent) -> None:
        self.pointed.emit(None)

    def _column(self, at: QPointF) -> int:
        return min(max(int(self.x_at(self.lanes, at)), 0), self._length - 1)

    def _click(self, event: MouseClickEvent) -> None:
        if self._scene and event.button() == Qt.MouseButton.LeftButton:
            self.clicked.emit(self._scene.row, self._column(event.scenePos()))

    def _fetch(self) -> None:
        if self._scene:
            first, end = self.lanes.viewRange()[0]
            self._worker.ask(ReadCurves(self._scene, max(int(first) - 1, 0), math.ceil(end) + 1), self._show)

    def _show(self, curves: dict[Series, Curve]) -> None:
        assert self._scene
        self.curves, look = curves, self._look
        while self._items:
            box, item = self._items.pop()
            box.removeItem(item)
        for box, names in self._boxes.items():
            shown = {series: curve for series, curve in curves.items() if series in names}
            box.setMaximumHeight(1e6 if shown else 0)
            self._scales[box].setVisible(bool(shown))
            values = np.concatenate([[], *(curve.values for curve in shown.values())])
            finite, limits = values[np.isfinite(values)], look.limits if box is self.lanes else None
            low, high = limits or (finite.min(initial=np.inf), finite.max(initial=-np.inf))
            scale = Scale.spanning(low, high, look.log)
            self._scales[box].relabel(along(scale))
            box.setYRange(-0.04, 1.04)
            for series, curve in shown.items():
                self._items += ((box, added(box, item)) for item in self._draw(curve, scale, look.ink(series)))
        self.invalidate()

    def _draw(self, curve: Curve, scale: Scale, ink: str) -> Iterator[pg.GraphicsObject]:
        x, y = curve.columns, np.where(np.isfinite(curve.values), scale.position(curve.values), np.nan)
        yield pg.PlotCurveItem(x, y, pen=ink, connect="finite", antialias=True)
        if len(x) <= _DOTTED_UP_TO:
            yield pg.ScatterPlotItem(x, y, pen=None, brush=ink, size=4)
        for odd, colour in ((np.isinf(curve.values), self.theme.inf), (np.isnan(curve.values), self.theme.nan)):
            yield pg.PlotCurveItem(x[odd].repeat(2), np.tile([0, 1], odd.sum()), pen=colour, connect="pairs")
