"""The values that flow through a model, and what is measured of them."""

from onnxscope.tensors.difference import Difference
from onnxscope.tensors.dtypes import Precision, is_float, is_numeric
from onnxscope.tensors.statistics import Statistics
from onnxscope.tensors.summary import Summary, difference, summarise
from onnxscope.tensors.value import Array, DeviceTensor, DType, Shape, Value, to_host

__all__ = [
    "Array",
    "DType",
    "DeviceTensor",
    "Difference",
    "Precision",
    "Shape",
    "Statistics",
    "Summary",
    "Value",
    "difference",
    "is_float",
    "is_numeric",
    "summarise",
    "to_host",
]
