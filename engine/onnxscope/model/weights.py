"""Stored tensors as read-only arrays: inline, sparse, or from external data."""

import math
import mmap
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from onnxscope.errors import InputError
from onnxscope.model.inline import HERE
from onnxscope.model.limits import excess
from onnxscope.model.snapshot import snapshot

_PACKED_BITS = {"INT2": 2, "UINT2": 2, "INT4": 4, "UINT4": 4, "FLOAT4E2M1": 4, "FLOAT6E2M3": 6, "FLOAT6E3M2": 6}
_READ_BYTES = 256 << 20
"""So much of a model's external data is read as it opens. The rest is mapped."""


def stored_tensors(model: onnx.ModelProto) -> Iterator[TensorProto]:
    """Its weights and its attributes' tensors, at every depth."""
    parts = (attribute for function in model.functions for node in function.node for attribute in node.attribute)
    defaults = (attribute for function in model.functions for attribute in function.attribute_proto)
    return (tensor for tensor in _within([model.graph], [*parts, *defaults]) if tensor.data_type)


def _within(graphs: Iterable[onnx.GraphProto], attributes: Iterable[onnx.AttributeProto] = ()) -> Iterator[TensorProto]:
    for graph in graphs:
        yield from graph.initializer
        yield from (part for sparse in graph.sparse_initializer for part in (sparse.values, sparse.indices))
        yield from _within((), (attribute for node in graph.node for attribute in node.attribute))
    for attribute in attributes:
        yield from (attribute.t, attribute.sparse_tensor.values, attribute.sparse_tensor.indices, *attribute.tensors)
        yield from _within([attribute.g, *attribute.graphs])


class Weights:
    """Decodes the tensors of the model at `path`, taking each external data file once."""

    def __init__(self, path: Path | None, inline: memoryview | bytes = b"") -> None:
        self._path = path
        self._maps: dict[str, mmap.mmap | memoryview | bytes] = {HERE: inline}
        self._unpacked = 0
        self._room = _READ_BYTES

    @property
    def files(self) -> tuple[Path, ...]:
        """The external data files read so far."""
        return tuple(self._locate(location) for location in self._maps if location != HERE)

    def dense(self, tensor: TensorProto) -> NDArray[Any]:
        try:
            if min(tensor.dims, default=0) < 0 or (0 in tensor.dims and excess(tensor.dims)):
                raise ValueError(f"its shape is {list(tensor.dims)}")
            external = tensor.data_location == TensorProto.EXTERNAL
            array = self._external(tensor) if external else numpy_helper.to_array(tensor)
        except (ValueError, TypeError, LookupError, OverflowError) as error:
            raise InputError(f"Tensor {tensor.name!r} is damaged: {error}. Export the model again.") from error
        array.flags.writeable = False
        return array

    def sparse(self, tensor: onnx.SparseTensorProto) -> NDArray[Any]:
        values, indices = self.dense(tensor.values), self.dense(tensor.indices)
        self._unpacked += math.prod(tensor.dims)
        if problem := excess(tensor.dims) or excess([self._unpacked]):
            raise InputError(f"Made dense, the sparse tensors up to {tensor.values.name!r} {problem}.")
        try:
            array = (
                np.full(tuple(tensor.dims), "", object)
                if values.dtype == object
                else np.zeros(tuple(tensor.dims), values.dtype)
            )
            if indices.min(initial=0) < 0:
                raise IndexError("an index is negative")
            if indices.ndim == 1:
                array.reshape(-1)[indices] = values
            else:
                array[tuple(indices.T)] = values
        except (IndexError, TypeError, ValueError) as error:
            raise InputError(f"Sparse tensor {tensor.values.name!r} is damaged: {error}.") from error
        return array

    def _external(self, tensor: TensorProto) -> NDArray[Any]:
        entries = {entry.key: entry.value for entry in tensor.external_data}
        location, offset = entries["location"], int(entries.get("offset", 0))
        dtype, count = helper.tensor_dtype_to_np_dtype(tensor.data_type), math.prod(tensor.dims)
        packed = _PACKED_BITS.get(TensorProto.DataType.Name(tensor.data_type))
        end = offset + math.ceil(count * (packed or 8 * dtype.itemsize) / 8)
        if offset < 0 or int(entries.get("length", 0)) not in (0, end - offset):
            raise ValueError("the length of its data does not agree with its shape")
        data = self._map(location)
        if end > len(data):
            raise InputError(
                f"External data file {location!r} is too short: tensor {tensor.name!r} ends at byte {end:,} "
                f"of {len(data):,}. Copy or download it again."
            )
        if packed:
            inline = TensorProto(data_type=tensor.data_type, dims=tensor.dims, raw_data=bytes(data[offset:end]))
            return numpy_helper.to_array(inline)
        return np.frombuffer(data, dtype, count, offset).reshape(tuple(tensor.dims))

    def _map(self, location: str) -> mmap.mmap | memoryview | bytes:
        if location not in self._maps:
            try:
                self._maps[location] = data = snapshot(self._locate(location), self._room)
            except OSError as error:
                advice = " It belongs beside the model." * isinstance(error, FileNotFoundError)
                raise InputError(f"Cannot read external data file {location!r}: {error.strerror}.{advice}") from error
            self._room -= len(data) if len(data) <= self._room else 0
        return self._maps[location]

    def _locate(self, location: str) -> Path:
        if self._path is None:
            raise InputError(f"The model keeps its weights in {location!r}. Pass the model's path, not a ModelProto.")
        # In the Hugging Face cache both files are links into one folder of blobs.
        target = Path(os.path.realpath(self._path.parent / location))  # Path.resolve raises on a loop of links
        if not any(map(target.is_relative_to, (self._path.parent.resolve(), self._path.resolve().parent))):
            raise InputError(f"External data {location!r} lies outside the model's folder, so it is not read.")
        if target.exists() and not target.is_file():  # opening a pipe would wait for ever
            raise InputError(f"External data {location!r} is not a file.")
        return target
