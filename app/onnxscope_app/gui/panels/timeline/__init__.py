"""Time and error over all steps, as a chart and as a table."""

from onnxscope_app.gui.panels.timeline.panel import TimelinePanel
from onnxscope_app.gui.panels.timeline.table import NodeTable

__all__ = ["NodeTable", "TimelinePanel"]
