"""The model as a picture to walk through."""

from onnxscope_app.gui.panels.graph.panel import GraphPanel

__all__ = ["GraphPanel"]
