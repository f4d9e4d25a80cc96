"""The model without its large weights. The values that the lanes used are among the recording's tensors."""

import math
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from onnxscope.model import Model
from onnxscope.model.load import build
from onnxscope.model.weights import Weights, stored_tensors
from onnxscope.tensors import Array

_INLINE = 256
"""Up to this many elements stay in the graph, which draws them and infers shapes from them."""


def hollow(model: Model) -> bytes:
    """A tensor that is taken out keeps its type and shape, and is marked as external data with no location."""
    proto = onnx.ModelProto()
    proto.CopyFrom(model.skeleton)
    graph = proto.graph
    del graph.input[len(model.graph.inputs) :]
    inline = {tensor.name for tensor in graph.initializer}
    for name, array in model.graph.weights.items():
        if name not in inline:
            graph.initializer.append(_shell(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape))
    for tensor in stored_tensors(proto):
        if math.prod(tensor.dims) > _INLINE:
            tensor.CopyFrom(_shell(tensor.name, tensor.data_type, tensor.dims))
        elif tensor.external_data:
            tensor.CopyFrom(numpy_helper.from_array(model.stored.dense(tensor), tensor.name))
    return proto.SerializeToString()


def rebuild(data: bytes, name: str, path: Path) -> Model:
    return build(onnx.ModelProto.FromString(data), name, path, _Shells(None))


class _Shells(Weights):
    """Stands in for a missing tensor with an array of its type and shape that takes no memory. Opens no file."""

    def dense(self, tensor: TensorProto) -> Array:
        if tensor.data_location != TensorProto.EXTERNAL and math.prod(tensor.dims) <= _INLINE:
            return super().dense(tensor)
        return _blank(tensor.data_type, tensor.dims)

    def sparse(self, tensor: onnx.SparseTensorProto) -> Array:
        small = max(math.prod(tensor.dims), math.prod(tensor.indices.dims)) <= _INLINE
        return super().sparse(tensor) if small else _blank(tensor.values.data_type, tensor.dims)


def _blank(element_type: int, dims: Iterable[int]) -> Array:
    return np.broadcast_to(np.zeros((), helper.tensor_dtype_to_np_dtype(element_type)), tuple(dims))


def _shell(name: str, element_type: int, dims: Iterable[int]) -> TensorProto:
    return TensorProto(name=name, data_type=element_type, dims=dims, data_location=TensorProto.EXTERNAL)
