"""The lines under the heatmaps: their colour bars, and the values under the pointer."""

import pyqtgraph as pg
from PySide6.QtCore import QRectF
from PySide6.QtWidgets import QWidget

from onnxscope.tensors.colours import Scale
from onnxscope_app.gui.charts import Chart, added, along
from onnxscope_app.gui.colours import Paint, to_rgb
from onnxscope_app.gui.panels.tensor.look import Look, symbol, written
from onnxscope_app.gui.panels.tensor.patch import Patch, ReadPatch
from onnxscope_app.gui.panels.tensor.scene import Series, ShownPlane
from onnxscope_app.gui.session.worker import Worker
from onnxscope_app.gui.widgets import ElidedLabel, Legend, row

_MARGIN = 8


class ColourBar(Chart):
    def __init__(self) -> None:
        super().__init__("colour bar")
        self.paint: Paint | None = None
        self.ci.setContentsMargins(_MARGIN, 0, _MARGIN, 0)
        box = self.add_box(0)
        box.setMouseEnabled(x=False)
        self._axis = self.add_axis("bottom", box, along(Scale(0, 1)))
        self._axis.setStyle(hideOverlappingLabels=_MARGIN)  # A label at either end may reach into the margin.
        self._shades = added(box, pg.ImageItem())
        self.setFixedHeight(25)

    def present(self, paint: Paint, look: Look) -> None:
        self.set_theme(look.theme)
        if paint != self.paint:
            if not self.paint or paint.map != self.paint.map:
                self._shades.setImage(to_rgb(paint.palette[:, None]), levels=(0, 255), rect=QRectF(0, 0, 1, 1))
            self.paint = paint
            self._axis.relabel(along(paint.scale))
            self.invalidate()


class ColourBars(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.lanes, self.gap, self.key = ColourBar(), ColourBar(), Legend(wrap=False)
        self.setLayout(layout := row(self.lanes, self.key, self.gap))
        layout.setStretchFactor(self.lanes, 3)
        layout.setStretchFactor(self.gap, 2)

    def present(self, scene: ShownPlane, look: Look, with_gap: bool) -> None:
        paint = look.colouring(scene, "a")
        self.lanes.present(paint, look)
        self.key.explain(
            [(paint.nan, "NaN"), (paint.inf, "inf"), *[(paint.outlier, "outlier")] * bool(paint.outlier)], look.theme
        )
        self.gap.setVisible(with_gap := with_gap and "gap" in scene.pictures and scene.extremes("gap")[1] > 0)
        if with_gap:
            self.gap.present(look.colouring(scene, "gap"), look)


class _ReadElement(ReadPatch): ...


class Readout(QWidget):
    """Reads one element of each lane."""

    def __init__(self, worker: Worker) -> None:
        super().__init__()
        self.index = ElidedLabel(tone="muted")
        self.values: dict[Series, ElidedLabel] = {
            "a": ElidedLabel(tone="a"),
            "b": ElidedLabel(tone="b"),
            "gap": ElidedLabel(),
        }
        self._worker = worker
        layout = row(self.index, *self.values.values(), None)
        layout.setSpacing(16)
        self.setLayout(layout)

    def present(self, scene: ShownPlane | None, cell: tuple[int, int] | None) -> None:
        if scene and cell:
            rows, columns = (range(at, at + 1) for at in cell)
            self._worker.ask(_ReadElement(scene, rows, columns), lambda patch: self._show(scene, patch))
        else:
            self._worker.forget(_ReadElement)
            for label in (self.index, *self.values.values()):
                label.setText("")
            self.index.setText("Point to read a value, click to explain it, scroll to zoom.")

    def _show(self, scene: ShownPlane, patch: Patch) -> None:
        cell = patch.rows.start, patch.columns.start
        index = [str(at) for at in scene.slicing.element(*cell)]
        if (scene.rgb or scene.across) and scene.slicing.channels is not None:
            index[scene.slicing.channels] = ":3" if scene.rgb else ":"
        self.index.setText(f"[{', '.join(index)}]")
        for series, label in self.values.items():
            found = ", ".join(written(value, brief=scene.rgb or series == "gap") for value in patch.at(series, *cell))
            label.setText(f"{symbol(scene, series)}  {found or '–'}" if series in scene.planes else "")
