"""Steps two lanes through a model, and keeps a record of every step."""

from onnxscope.debugger.breakpoints import Breakpoint
from onnxscope.debugger.records import LaneName, LaneRecord, StepRecord
from onnxscope.debugger.run import Run
from onnxscope.debugger.stepper import Stepper

__all__ = ["Breakpoint", "LaneName", "LaneRecord", "Run", "StepRecord", "Stepper"]
