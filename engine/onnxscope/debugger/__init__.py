"""Steps two lanes through a model, and keeps a record of every step."""

from onnxscope.debugger.breakpoints import Breakpoint
from onnxscope.debugger.flow import Frame
from onnxscope.debugger.lane import Edit, Lane
from onnxscope.debugger.records import LaneName, LaneRecord, StepRecord
from onnxscope.debugger.stepper import Stepper

__all__ = ["Breakpoint", "Edit", "Frame", "Lane", "LaneName", "LaneRecord", "StepRecord", "Stepper"]
