"""Turns the indices of the Elements and ND operators into rows of the data, seen as a matrix."""

import math
from dataclasses import dataclass

import numpy as np

from onnxscope import text
from onnxscope.backends.gpu.device import Device, View, bits
from onnxscope.backends.gpu.errors import Invalid
from onnxscope.backends.gpu.ops.common.layout import axis_of, strides_of
from onnxscope.backends.gpu.tensor import GpuTensor
from onnxscope.tensors import Shape


@dataclass(frozen=True)
class Located:
    keys: GpuTensor
    """A row for each index or tuple of indices. It is -1 for one that is out of range, which raises the fault."""
    rows: int
    row_shape: Shape
    fault: GpuTensor

    @property
    def shape(self) -> Shape:
        """Of what is gathered or scattered."""
        return (*self.keys.shape, *self.row_shape)


def index_bits(indices: GpuTensor) -> View:
    """As `signed_index` in index.glsl reads them."""
    if indices.dtype.kind != "i":
        raise Invalid(f"its indices are {indices.dtype}, not signed integers")
    return bits(indices)


def axis_fault(gpu: Device, indices: GpuTensor, axis: int, dim: int) -> GpuTensor:
    return gpu.fault_flag(f"an index is out of range for axis {axis}, of size {dim}", indices)


def locate_elements(gpu: Device, shape: Shape, indices: GpuTensor, axis: int) -> Located:
    axis = axis_of(axis, len(shape))
    if indices.rank != len(shape) or any(indices.shape[i] > dim for i, dim in enumerate(shape) if i != axis):
        raise Invalid(f"indices of shape {text.shape(indices.shape)} do not fit data of shape {text.shape(shape)}")
    keys, fault = gpu.empty(indices.shape, np.int32), axis_fault(gpu, indices, axis, shape[axis])
    gpu.launch(
        "ops/indexing/locate_elements.glsl",
        reads={"indices": index_bits(indices)},
        writes={"keys": keys, "fault": fault},
        threads=keys.size,
        defines={"RANK": len(shape)},
        uniforms={"dims": indices.shape, "strides": strides_of(shape), "indexed": axis, "limit": shape[axis]},
    )
    return Located(keys, math.prod(shape), (), fault)


def locate_tuples(gpu: Device, shape: Shape, indices: GpuTensor, batch_dims: int = 0) -> Located:
    if not 0 <= batch_dims < indices.rank or batch_dims + indices.shape[-1] > len(shape):
        raise Invalid(f"indices of shape {text.shape(indices.shape)} do not fit data of shape {text.shape(shape)}")
    if indices.shape[:batch_dims] != shape[:batch_dims]:
        raise Invalid(f"{text.shape(indices.shape)} and {text.shape(shape)} differ in their batch axes")
    depth = batch_dims + indices.shape[-1]
    dims, keys = shape[batch_dims:depth], gpu.empty(indices.shape[:-1], np.int32)
    fault = gpu.fault_flag(f"an index is out of range for axes of sizes {list(dims)}", indices)
    gpu.launch(
        "ops/indexing/locate_tuples.glsl",
        reads={"indices": index_bits(indices), "dims": gpu.tensor(np.array(dims, np.int32))},
        writes={"keys": keys, "fault": fault},
        threads=keys.size,
        uniforms={"depth": len(dims), "per_batch": math.prod(keys.shape[batch_dims:])},
    )
    return Located(keys, math.prod(shape[:depth]), shape[depth:], fault)
