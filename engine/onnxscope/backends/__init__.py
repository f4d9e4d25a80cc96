"""A backend runs one node: tensors in, tensors and times out."""

from onnxscope.backends.protocol import Backend, Execution, Placement, Timing

__all__ = ["Backend", "Execution", "Placement", "Timing"]
