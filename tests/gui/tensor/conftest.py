import numpy as np
import pytest
from onnx import helper
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtGui import QImage, QMouseEvent, QWheelEvent
from PySide6.QtWidgets import QApplication

from onnxscope.debugger import Stepper
from onnxscope.inputs import prepare
from onnxscope.model import load
from onnxscope_app.gui.charts import Chart
from onnxscope_app.gui.panels.tensor.panel import TensorPanel
from tests.support.graphs import model_of
from tests.support.views import Do, Staged


class Bench:
    """A tensor panel in a real window, with a worker behind it."""

    def __init__(self, qtbot, worker):
        self.qtbot, self.worker = qtbot, worker
        self.run = Staged(worker)
        self.panel = TensorPanel(self.run)
        self.panel.resize(800, 680)
        qtbot.addWidget(self.panel, before_close_func=TensorPanel.clear)
        with qtbot.waitExposed(self.panel):
            self.panel.show()

    def on_worker(self, work):
        results = []
        self.worker.ask(Do(lambda _: work()), results.append, pytest.fail)
        self.settle()
        return results[0]

    def settle(self):
        QApplication.processEvents()
        self.qtbot.waitUntil(lambda: not (self.worker.busy or self.panel.busy), timeout=60_000)
        QApplication.processEvents()

    def open(self, nodes, feeds, weights=None, a="cpu", b="gpu", steps=99):
        """Runs the nodes, and shows the last one that ran."""
        model = load(model_of(nodes, feeds, nodes[-1].output, weights))

        def start():
            self.worker.engine.adopt(Stepper(model, prepare(model, feeds, {}, 0), a, b, memory=1 << 30))
            return list(self.worker.engine.run.jump(steps))

        self.run.open(model, labels=[*filter(None, (a, b))])
        self.records = self.on_worker(start)
        self.nodes = model.graph.nodes
        self.show(len(self.records) - 1) if self.records else self.show(0, ran=False)

    def compare(self, a, b=None, backend="gpu"):
        """Shows `y`, which is `a` in lane A and, computed by its backend, `b` in lane B."""
        nodes = [helper.make_node("Mul", ["x", "one"], ["y"])]
        self.open(nodes, {"x": a}, {"one": np.ones((), a.dtype)}, b=backend)
        if b is not None:
            self.on_worker(lambda: list(self.worker.engine.run.edit("x", "b", b)))
            self.run.recomputed.emit()
            self.settle()

    def show(self, step, ran=True):
        self.panel.show_node(self.nodes[step], step if ran else None)
        self.settle()

    def trigger(self, title):
        """A command of the window's Tensor menu."""
        menus = [action.menu() for action in self.panel.commands() if action.menu()]
        for menu in menus:
            menu.aboutToShow.emit()
        actions = [*self.panel.commands(), *(action for menu in menus for action in menu.actions())]
        action = next(action for action in actions if action.text() == title)
        assert action.isEnabled()
        action.trigger()
        self.settle()

    def pixels(self, widget=None):
        """As rows of red, green and blue."""
        widget = widget or self.panel.heatmaps
        image = self.panel.grab(widget.rect().translated(widget.mapTo(self.panel, QPoint()))).toImage()
        image = image.convertToFormat(QImage.Format.Format_RGBX8888)
        return np.array(image.constBits()).reshape(image.height(), image.width(), 4)[..., :3].astype(int)

    def pane(self, series):
        return next(pane for pane in self.panel.heatmaps.panes if pane.series == series)

    def pane_pixels(self, series):
        frame = self.pane(series).frame.toRect()
        return self.pixels()[frame.top() : frame.bottom() + 1, frame.left() : frame.right() + 1]

    def centre(self, series, row, column):
        return self.panel.heatmaps.cell_area(self.pane(series), row, column).center()

    def mouse(self, widget, kind, at, buttons=Qt.MouseButton.LeftButton):
        button = Qt.MouseButton.NoButton if kind == "Move" else Qt.MouseButton.LeftButton
        event_type = getattr(QMouseEvent.Type, "MouseMove" if kind == "Move" else f"MouseButton{kind}")
        event = QMouseEvent(event_type, at, widget.mapToGlobal(at), button, buttons, Qt.KeyboardModifier.NoModifier)
        if isinstance(widget, Chart):
            self.qtbot.wait(15)  # pyqtgraph passes over moves that come faster
        QApplication.sendEvent(widget.viewport() if isinstance(widget, Chart) else widget, event)
        self.settle()

    def point(self, at, widget=None):
        """Returns the readout."""
        self.mouse(widget or self.panel.heatmaps, "Move", at, Qt.MouseButton.NoButton)
        return self.readout()

    def readout(self):
        return [label.text() for label in (self.panel.readout.index, *self.panel.readout.values.values())]

    def drag(self, widget, start, end):
        self.point(QPointF(start), widget)
        for kind, at in (("Press", start), ("Move", (start + end) / 2), ("Move", end), ("Release", end)):
            self.mouse(widget, kind, QPointF(at))

    def scroll(self, widget, at, notches):
        still = Qt.MouseButton.NoButton, Qt.KeyboardModifier.NoModifier, Qt.ScrollPhase.NoScrollPhase, False
        QApplication.sendEvent(widget, QWheelEvent(at, at, QPoint(), QPoint(0, 120 * notches), *still))
        self.settle()


@pytest.fixture
def make_bench(qtbot, worker):
    return lambda: Bench(qtbot, worker)


@pytest.fixture
def bench(make_bench):
    return make_bench()
