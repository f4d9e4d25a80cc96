"""Values to and from a recording. A tensor is a member of its own, in ONNX's TensorProto encoding."""

import math
import zipfile

import numpy as np
import onnx
from onnx import numpy_helper

from onnxscope.formats.recording import container, schema
from onnxscope.tensors import Array, Value

_MOST_PER_BYTE = 4
"""Of the two-bit integers."""


def store(archive: zipfile.ZipFile, value: Value) -> schema.Data:
    """For a value on the host."""
    if isinstance(value, list):
        return schema.SequenceData([store(archive, item) for item in value])
    if isinstance(value, dict):
        return schema.MapData(np.array(list(value)).tolist(), _store_tensor(archive, np.array(list(value.values()))))
    return schema.EmptyData() if value is None else _store_tensor(archive, np.asarray(value))


def fetch(archive: zipfile.ZipFile, data: schema.Data) -> Value:
    match data:
        case schema.TensorData():
            return _fetch_tensor(archive, data)
        case schema.SequenceData():
            return [fetch(archive, item) for item in data.items]
        case schema.MapData():
            return dict(zip(data.keys, _fetch_tensor(archive, data.values).tolist(), strict=True))
    return None


def nbytes(value: Value) -> int:
    if isinstance(value, list | dict):
        return sum(map(nbytes, value)) if isinstance(value, list) else 16 * len(value)
    if isinstance(value, np.ndarray):
        return sum(len(item) + 2 for item in value.flat) if value.dtype == object else value.nbytes
    return 0


def _store_tensor(archive: zipfile.ZipFile, array: Array) -> schema.TensorData:
    return schema.TensorData(container.add_tensor(archive, numpy_helper.from_array(array).SerializeToString()))


def _fetch_tensor(archive: zipfile.ZipFile, data: schema.TensorData) -> Array:
    encoded = container.read(archive, data.member)
    tensor = onnx.TensorProto.FromString(encoded)
    if (
        tensor.data_location
        or min(tensor.dims, default=0) < 0
        or math.prod(tensor.dims) > _MOST_PER_BYTE * len(encoded)
    ):
        raise ValueError(f"{data.member} does not hold the elements it declares")
    if tensor.data_type == onnx.TensorProto.STRING:  # to_array would pad every string to the longest
        array = np.array([item.decode(errors="replace") for item in tensor.string_data], object).reshape(tensor.dims)
    else:
        array = numpy_helper.to_array(tensor)
    array.flags.writeable = False
    return array
