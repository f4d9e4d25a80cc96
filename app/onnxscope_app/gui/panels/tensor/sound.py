"""A row of samples as sound: each lane's waveform over its spectrogram."""

from dataclasses import dataclass

import numpy as np
import pyqtgraph as pg
from numpy.lib.stride_tricks import sliding_window_view
from PySide6.QtCore import QRectF

from onnxscope import text
from onnxscope.debugger import LaneName
from onnxscope.tensors import Array
from onnxscope.tensors.colours import Scale
from onnxscope.tensors.planes import ALL, as_real
from onnxscope_app.gui.charts import Chart, Ticks, added, round_numbers
from onnxscope_app.gui.colours import Paint, to_rgb
from onnxscope_app.gui.panels.tensor.look import Look
from onnxscope_app.gui.panels.tensor.scene import ShownPlane
from onnxscope_app.gui.session.requests import Engine, Read
from onnxscope_app.gui.session.worker import Worker

_COLUMNS, _WINDOW = 1200, 512
_DECIBELS = 80
_LANES: tuple[LaneName, ...] = ("a", "b")


@dataclass(frozen=True)
class Heard:
    wave: tuple[Array, Array]
    """Places, and the lowest and highest sample in turn from each on."""
    levels: Array
    """In decibels, by frequency and time."""


def hear(samples: Array) -> Heard:
    samples = np.nan_to_num(samples.astype(np.float64), posinf=0, neginf=0)
    size = min(_WINDOW, max(len(samples) // 8, 2))
    windows = sliding_window_view(samples, size)[:: max(size // 4, len(samples) // _COLUMNS, 1)]
    levels = 20 * np.log10(np.abs(np.fft.rfft(windows * np.hanning(size))).T + 1e-30)
    starts = np.arange(0, len(samples), max(len(samples) // _COLUMNS, 1))
    extremes = np.stack([fold.reduceat(samples, starts) for fold in (np.minimum, np.maximum)], 1)
    return Heard((starts.repeat(2), extremes.ravel()), levels)


@dataclass(frozen=True)
class Listen(Read[dict[LaneName, Heard]]):
    scene: ShownPlane

    def perform(self, engine: Engine) -> dict[LaneName, Heard]:
        planes, row = self.scene.planes, slice(self.scene.row, self.scene.row + 1)
        rows = {
            lane: as_real(planes[lane].cut(slice(1), row, ALL).numpy()).ravel() for lane in self.scene.subject.sides
        }
        return {lane: hear(samples) for lane, samples in rows.items() if samples.size > 1}


class SoundView(Chart):
    """Time and frequency are in seconds and hertz where the rate is known, and otherwise by the sample."""

    def __init__(self, worker: Worker) -> None:
        super().__init__("sound")
        self._worker = worker
        self._shown: tuple[ShownPlane | None, Look | None] = None, None
        self.heard: dict[LaneName, Heard] = {}
        self._wave = self.add_box(0)
        self._boxes = {lane: self.add_box(place) for place, lane in enumerate(_LANES, 1)}
        self.add_axis("left", self._wave, _ticks(1, ""))
        self._pitches = {lane: self.add_axis("left", box, _ticks(1, "")) for lane, box in self._boxes.items()}
        self._time = self.add_axis("bottom", self._boxes["b"], _ticks(1, ""))
        self._curves = {lane: added(self._wave, pg.PlotCurveItem()) for lane in _LANES}
        self._images = {lane: added(box, pg.ImageItem(axisOrder="row-major")) for lane, box in self._boxes.items()}
        self._titles = {lane: pg.TextItem() for lane in _LANES}
        for place, (lane, box) in enumerate(self._boxes.items()):
            self._titles[lane].setParentItem(box)
            self.ci.layout.setRowSpacing(place, 8)
            box.setXLink(self._wave)

    def present(self, scene: ShownPlane | None, look: Look, marked: tuple[int, int] | None = None) -> None:
        if (scene, look) == self._shown:
            return
        self._shown = scene, look
        self._worker.forget(Listen)
        if scene:
            self._worker.ask(Listen(scene), lambda heard: self._draw(heard, scene, look))

    def _draw(self, heard: dict[LaneName, Heard], scene: ShownPlane, look: Look) -> None:
        self.set_theme(look.theme)
        self.heard, rate, length = heard, scene.subject.rate, scene.extent[1]
        loudest = max(float(each.levels.max()) for each in heard.values())
        paint = Paint(Scale(loudest - _DECIBELS, loudest), "inferno", look.theme.nan, look.theme.inf)
        for lane in _LANES:
            for item in (self._curves[lane], self._images[lane], self._titles[lane]):
                item.setVisible(lane in heard)
            if each := heard.get(lane):
                self._curves[lane].setData(*each.wave, pen=getattr(look.theme, lane))
                colours = to_rgb(paint.pixels(each.levels.clip(loudest - _DECIBELS)[None]))
                self._images[lane].setImage(colours, levels=(0, 255), rect=QRectF(0, 0, each.wave[0][-1] + 1, 0.5))
                self._titles[lane].setText(f"{lane.upper()}  {look.labels.get(lane, '')}", "#ffffff")
            self._boxes[lane].setYRange(0, 0.5)
            self._pitches[lane].relabel(_ticks(rate / 1000, " kHz") if rate else _ticks(1, ""))
        peak = max(float(np.abs(each.wave[1]).max()) for each in heard.values()) or 1.0
        for box in (self._wave, *self._boxes.values()):
            box.setLimits(xMin=0, xMax=length, minXRange=16)
        self._wave.setRange(xRange=(0, length), yRange=(-1.05 * peak, 1.05 * peak))
        self._time.relabel(_ticks(1 / rate, " s") if rate else _ticks(1, ""))
        self.invalidate()


def _ticks(unit: float, word: str) -> Ticks:
    return lambda low, high, most: [
        (value / unit, text.number(value) + word) for value in round_numbers(low * unit, high * unit, most)
    ]
