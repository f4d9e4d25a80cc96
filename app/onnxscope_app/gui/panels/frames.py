"""A series at a glance: the outputs' error in each frame, over a map of each layer's, and a slider to go to one."""

import math
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QRectF, Qt, Signal
from PySide6.QtGui import QMouseEvent, QShowEvent
from PySide6.QtWidgets import QComboBox, QSlider, QVBoxLayout, QWidget

from onnxscope import text
from onnxscope.analysis.blocks import grids
from onnxscope.analysis.frames.outcome import Frame
from onnxscope.model import Model
from onnxscope.tensors.colours import Scale
from onnxscope_app.gui.arrays import Floats, Ints
from onnxscope_app.gui.charts import Chart, added, indices, place, round_numbers
from onnxscope_app.gui.colours import Paint, to_rgb
from onnxscope_app.gui.session.mirror import Mirror
from onnxscope_app.gui.session.requests import Engine, Query
from onnxscope_app.gui.session.selection import Selection
from onnxscope_app.gui.widgets import ElidedLabel, Label, Legend, current_theme, row

_LEAST, _MOST = -7.0, 0.0
"""The powers of ten between which errors are shown."""
_DECADES = 3
"""Of error, that the map's colours span."""
_MEASURES = {"Accumulated error": "accumulated", "Local error": "local"}


@dataclass(frozen=True)
class Layers:
    names: list[str]
    of_node: Ints
    """The row of each node, by its id."""


@dataclass(frozen=True)
class FindLayers(Query[Layers]):
    """A node outside the repeated blocks goes with the one before it. With no such blocks, each node is a row."""

    model: Model

    def perform(self, engine: Engine) -> Layers:
        nodes, grid = self.model.nodes, next(iter(grids(self.model)), None)
        if not grid:
            return Layers([node.name for _, node in sorted(nodes.items())], np.arange(len(nodes)))
        rows = np.zeros(len(nodes), np.intp)
        for (number, _), node in grid.cells.items():
            rows[node.id] = number
        return Layers([*grid.rows], np.maximum.accumulate(rows))


class FramesPanel(QWidget):
    chosen = Signal(int)
    """A step, whose frame is to be gone to."""

    def __init__(self, run: Mirror, selection: Selection) -> None:
        super().__init__()
        self._run, self._selection = run, selection
        self._model: Model | None = None
        self._layers: Layers | None = None
        self.measure, self.key = QComboBox(), Legend(wrap=False)
        self.slider, self.caption = QSlider(Qt.Orientation.Horizontal), ElidedLabel()
        self.message = Label("The model runs once. Choose a number of frames under File › Inputs.", "muted")
        self.message.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.measure.addItems(list(_MEASURES))
        self.slider.setPageStep(1)
        self.slider.setAccessibleName("Frame")
        self._body, line = QWidget(), row(self.slider, self.caption, self.key, self.measure)
        for widget in (self.slider, self.caption):
            line.setStretchFactor(widget, 1)
        self._column = layout = QVBoxLayout(self._body)
        layout.setContentsMargins(8, 0, 10, 0)
        layout.setSpacing(2)
        layout.addLayout(line)
        self.setLayout(row(self._body, self.message))
        self.setFocusProxy(self.slider)
        self.slider.actionTriggered.connect(lambda: self._go(self.slider.sliderPosition()))
        for signal in (run.loaded, run.started, run.moved, run.concluded, selection.changed, self.measure.activated):
            signal.connect(self.refresh)

    @cached_property
    def chart(self) -> "_FrameChart":
        """Made for the first series, as most models run once."""
        chart = _FrameChart()
        chart.clicked.connect(self._go)
        self._column.addWidget(chart, 1)
        return chart

    def showEvent(self, event: QShowEvent) -> None:
        self.refresh()

    def refresh(self) -> None:
        run, theme = self._run, current_theme()
        self._body.setVisible(run.frames > 1)
        self.message.setVisible(run.frames == 1)
        if not (self.isVisible() and run.model and run.frames > 1):
            return
        if run.model is not self._model:
            self._model, self._layers = run.model, None
            run.worker.ask(FindLayers(run.model), self._adopt)
        record, frames = self._selection.record or run.current, run.report.frames if run.report else ()
        number = record.frame if record else 0
        self.slider.setMaximum(run.records[-1].frame if run.records else 0)
        if not self.slider.isSliderDown():
            self.slider.setValue(number)
        self.caption.setText(f"Frame {number}{_described(frames[number]) if frames else ''}")
        keys = [(theme.b, "outputs"), (theme.a, "KL"), (theme.bad, "another token")]
        keys = keys[: 3 if frames and frames[0].ids else bool(frames)]
        if self._layers:
            errors = self._errors(self._layers)
            alarming = 10 * run.log.columns["tolerance"].min(initial=1)
            top = math.ceil(_level([errors[np.isfinite(errors)].max(initial=alarming)])[0])
            paint = Paint(Scale(top - _DECADES, top), "inferno", theme.nan, theme.inf)
            powers = np.arange(top - _DECADES, top + 1.0)
            shades = paint.pixels(powers[None, None]).ravel().tolist()
            keys += ((f"#{shade & 0xFFFFFF:06x}", text.error(10**x)) for shade, x in zip(shades, powers, strict=True))
            self.chart.present(errors, paint, self._layers.names, frames, number)
        self.key.explain(keys, theme)

    def _adopt(self, layers: Layers) -> None:
        self._layers = layers
        self.refresh()

    def _errors(self, layers: Layers) -> Floats:
        steps, errors = self._run.log.columns, np.zeros((len(layers.names), self._run.frames))
        np.fmax.at(
            errors, (layers.of_node[steps["node"]], steps["frame"]), steps[_MEASURES[self.measure.currentText()]]
        )
        return errors

    def _go(self, frame: int, layer: int = -1) -> None:
        """To the worst node of that layer, or else to the selected one."""
        run, node = self._run, self._selection.node
        if not (span := run.log.frame(frame)):
            return
        steps, step = run.log.columns[span.start : span.stop], run.nearest_step(node, frame) if node else None
        if self._layers and (inside := self._layers.of_node[steps["node"]] == layer).any():
            step = span[int(np.where(inside, np.fmax(steps[_MEASURES[self.measure.currentText()]], 0), -1).argmax())]
        self.chosen.emit(step if step is not None and step in span else span[-1])


class _FrameChart(Chart):
    surface = "panel"
    clicked = Signal(int, int)
    """A frame, and a row of the map or −1."""

    def __init__(self) -> None:
        super().__init__("frames")
        self.errors, self.map, self._shape = self.add_box(0), self.add_box(0, 3), (0, 0)
        self.add_axis("left", self.errors, _powers)
        self._rows = self.add_axis("left", self.map, indices())
        self._rows.setWidth(90)
        for box in (self.errors, self.map):
            self.add_axis("bottom", box, indices())
        self.errors.setYRange(_LEAST - 0.3, _MOST + 0.5)
        self.map.invertY()
        self.image = added(self.map, pg.ImageItem(axisOrder="row-major"))
        self._curves = [added(self.errors, pg.PlotCurveItem(antialias=True)) for _ in range(3)]
        self._changes = added(self.errors, pg.ScatterPlotItem(pen=None, size=7))
        self._marks = [added(box, pg.InfiniteLine()) for box in (self.errors, self.map)]
        self.setMinimumHeight(60)

    def present(self, errors: Floats, paint: Paint, names: list[str], frames: tuple[Frame, ...], number: int) -> None:
        self.set_theme(theme := current_theme())
        if errors.shape != self._shape:
            self._shape = rows, count = errors.shape
            for box in (self.errors, self.map):
                box.setLimits(xMin=0, xMax=count, minXRange=min(count, 4))
                box.setXRange(0, count)
            self.map.setYRange(0, rows)
        self._rows.relabel(partial(_named, names))
        pixels = paint.pixels(np.where(np.isinf(errors), errors, _level(errors).clip(paint.scale.low))[None])
        colours = to_rgb(pixels)
        self.image.setImage(colours, levels=(0, 255), rect=QRectF(0, 0, *errors.shape[::-1]))
        x = np.arange(len(frames)) + 0.5
        outputs = _level([math.inf if f.gap.nonfinite or f.gap.incomparable else f.error for f in frames])
        series = (
            (_level([f.gap.tolerance or math.nan for f in frames]), pg.mkPen(theme.muted, style=Qt.PenStyle.DashLine)),
            (
                _level([math.nan if f.divergence is None else f.divergence for f in frames]),
                pg.mkPen(theme.a, width=1.5),
            ),
            (outputs, pg.mkPen(theme.b, width=2)),
        )
        for curve, (y, pen) in zip(self._curves, series, strict=True):
            curve.setData(x, y, pen=pen, connect="finite")
        differs = np.array([not frame.agrees for frame in frames], bool)
        self._changes.setData(x[differs], outputs[differs], brush=theme.bad)
        for line in self._marks:
            place(line, number + 0.5, pg.mkPen(theme.text))
        self.invalidate()

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        dragged, at = bool(self.scene().dragButtons), self.mapToScene(event.position().toPoint())
        super().mouseReleaseEvent(event)
        for box in () if dragged or event.button() != Qt.MouseButton.LeftButton else (self.errors, self.map):
            if box.sceneBoundingRect().contains(at):
                point = box.mapSceneToView(at)
                self.clicked.emit(int(point.x()), int(point.y()) if box is self.map else -1)


def _level(errors: Floats | list[float]) -> Floats:
    return np.asarray(np.log10(np.clip(np.asarray(errors, float), 10**_LEAST, 10**_MOST)))


def _named(names: list[str], first: float, last: float, most: int) -> list[tuple[float, str]]:
    places = (at for at, _ in indices()(min(first, last), max(first, last), most) if 0 <= at < len(names))
    return [(at, names[int(at)].rpartition("/")[2][-14:]) for at in places]


def _powers(low: float, high: float, most: int) -> list[tuple[float, str]]:
    return [(power, text.number(10**power)) for power in round_numbers(low, high, most, 1)]


def _described(frame: Frame) -> str:
    parts = [f"error {frame.gap}", *(f"{lane.upper()} {token!r}" for lane, token in frame.tokens.items())]
    return f": {', '.join(parts + ([] if frame.divergence is None else [f'KL {text.number(frame.divergence)}']))}"
