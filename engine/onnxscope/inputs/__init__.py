"""Users' files and generated values, as the arrays that a model is fed."""

from onnxscope.inputs.feeds import Feeds, prepare
from onnxscope.inputs.files import read_inputs

__all__ = ["Feeds", "prepare", "read_inputs"]
