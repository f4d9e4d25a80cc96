"""Both lanes' values counted, with handles that set the range of the colours."""

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QSignalBlocker, Signal
from PySide6.QtGui import QMouseEvent

from onnxscope.tensors.colours import Scale
from onnxscope_app.gui.charts import Chart, added, along, bars
from onnxscope_app.gui.panels.tensor.look import Look
from onnxscope_app.gui.panels.tensor.scene import BINS, Histogram


class HistogramView(Chart):
    """Heights are logarithmic, so that a single outlier has a bar."""

    limited = Signal(object)
    """With the low and the high value, or None for the automatic range."""

    def __init__(self) -> None:
        super().__init__("histogram")
        self.histogram: Histogram | None = None
        self.box = self.add_box(0)
        self.box.setLimits(xMin=-0.02, xMax=1.02)
        self._axis = self.add_axis("bottom", self.box, along(Scale(0, 1)))
        self.handles = added(self.box, pg.LinearRegionItem(bounds=(0, 1), swapMode="block"))
        self._bars = {lane: bars(self.box) for lane in "ab"}
        self.handles.sigRegionChanged.connect(self._limit)
        self.setToolTip("Drag a handle to set the range of the colours. Double-click to reset it.")

    def present(self, histogram: Histogram | None, look: Look, shown: Scale | None = None) -> None:
        if histogram and (histogram is not self.histogram or look.theme is not self.theme):
            self.set_theme(look.theme)
            self._plot(histogram)
        self.histogram = histogram
        for item in (self.handles, self._axis, *self._bars.values()):
            item.setOpacity(histogram is not None)
        if histogram and shown and not any(line.moving for line in (self.handles, *self.handles.lines)):
            with QSignalBlocker(self.handles):
                self.handles.setRegion(histogram.scale.position(np.array([shown.low, shown.high])))
        self.invalidate()

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self.limited.emit(None)

    def _plot(self, histogram: Histogram) -> None:
        theme, width = self.theme, 0.9 / BINS / len(histogram.counts)
        heights: dict[str, np.ndarray] = {lane: np.log1p(counts) for lane, counts in histogram.counts.items()}
        for n, (lane, item) in enumerate(self._bars.items()):
            at = np.flatnonzero(height := heights.get(lane, np.zeros(0)))
            item.setOpts(x0=at / BINS + n * width, width=width, height=height[at], brush=getattr(theme, lane))
        self.box.setRange(xRange=(-0.02, 1.02), yRange=(0, max(1, *(each.max() for each in heights.values()))))
        self._axis.relabel(along(histogram.scale))
        self.handles.setBrush(theme.panel)
        self.handles.setHoverBrush(theme.raised)
        for line in self.handles.lines:
            line.setPen(theme.text, width=2)
            line.setHoverPen(theme.a, width=3)

    def _limit(self) -> None:
        low, high = self.handles.getRegion()
        if self.histogram and low < high:
            self.limited.emit((self.histogram.scale.value(low), self.histogram.scale.value(high)))
