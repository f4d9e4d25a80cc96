"""The window. Only this package imports Qt."""

# PySide reads the source of every module that is imported after it, so the engine goes first.
import onnxscope.analysis.report  # noqa: F401
