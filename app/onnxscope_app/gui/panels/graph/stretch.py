"""The nodes that a second model runs for a stretch of the first, as a small graph."""

from dataclasses import replace

from PySide6.QtCore import Qt
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QDialog, QVBoxLayout, QWidget

from onnxscope.model import Graph, Model
from onnxscope_app.gui.panels.graph import folding
from onnxscope_app.gui.panels.graph.canvas import Canvas
from onnxscope_app.gui.panels.graph.colouring import KIND
from onnxscope_app.gui.panels.graph.picture import Picture
from onnxscope_app.gui.panels.graph.progress import Progress
from onnxscope_app.gui.panels.graph.scene import compose
from onnxscope_app.gui.session.step_log import StepLog
from onnxscope_app.gui.widgets import Label, current_theme


class StretchDialog(QDialog):
    def __init__(self, parent: QWidget, model: Model, stretch: Graph, name: str, words: str) -> None:
        super().__init__(parent)
        self.setWindowTitle(f"Model B's nodes for {name}")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        part, self.canvas = replace(model, graph=stretch), Canvas()
        scene, self.canvas.theme = compose(part, folding.initial(part)), current_theme()
        self.canvas.picture = Picture(scene, Progress(scene, StepLog(), 0), current_theme(), KIND)
        layout = QVBoxLayout(self)
        layout.addWidget(Label(words, wrap=True))
        layout.addWidget(self.canvas, 1)
        self.resize(620, 640)

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        self.canvas.fit()
