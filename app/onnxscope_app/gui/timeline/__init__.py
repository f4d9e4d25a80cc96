"""Time and error over all steps, as a chart and as a table."""

from onnxscope_app.gui.timeline.panel import TimelinePanel
from onnxscope_app.gui.timeline.table import NodeTable

__all__ = ["NodeTable", "TimelinePanel"]
