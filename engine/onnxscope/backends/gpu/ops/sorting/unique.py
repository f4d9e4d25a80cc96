"""Unique."""

import math

import numpy as np

from onnxscope.backends.gpu.device import Device
from onnxscope.backends.gpu.errors import Unsupported
from onnxscope.backends.gpu.ops.common.layout import axis_of
from onnxscope.backends.gpu.ops.common.take import take
from onnxscope.backends.gpu.ops.elementwise.pointwise import pointwise
from onnxscope.backends.gpu.ops.indexing.gather import gather
from onnxscope.backends.gpu.ops.movement.strided import permute
from onnxscope.backends.gpu.ops.reducing.cumulative import count_off
from onnxscope.backends.gpu.ops.sorting.sort import sort
from onnxscope.backends.gpu.registry import op
from onnxscope.backends.gpu.tensor import GpuTensor


@op("Unique", since=11)
def unique(gpu: Device, x: GpuTensor, *, axis: int | None = None, sorted: int = 1) -> list[GpuTensor]:
    """All NaNs count as one value."""
    if x.dtype.kind == "c":
        raise Unsupported("its kernel does not sort complex numbers")
    x, axis = (x.reshape(x.size), 0) if axis is None else (x, axis_of(axis, x.rank))
    slices = permute(gpu, x, [axis, *range(axis), *range(axis + 1, x.rank)])
    extent, width = slices.shape[0], math.prod(slices.shape[1:])
    order = sort(gpu, slices.reshape(1, extent, width), extent)
    heads, membership = (gpu.empty([extent], np.int32) for _ in range(2))
    gpu.launch(
        "ops/sorting/heads.glsl",
        reads={"x": slices, "order": order},
        writes={"heads": heads},
        threads=extent,
        steps=width,
        uniforms={"width": width},
    )
    ranks, groups = count_off(gpu, heads)
    starts, ends = (gpu.empty([groups], np.int32) for _ in range(2))
    gpu.launch(
        "ops/sorting/groups.glsl",
        reads={"order": order, "ranks": ranks},
        writes={"membership": membership, "starts": starts, "ends": ends},
        threads=extent,
        uniforms={"extent": extent},
    )
    firsts, counts = take(gpu, order, starts), pointwise(gpu, "a - b", ends, starts)
    if not sorted:
        arrival = _ascending(gpu, firsts)
        firsts, counts = take(gpu, firsts, arrival), take(gpu, counts, arrival)
        membership = take(gpu, _ascending(gpu, arrival), membership)
    numbers = [pointwise(gpu, "a", tensor, dtype=np.int64) for tensor in (firsts, membership, counts)]
    return [gather(gpu, x, firsts, axis=axis), *numbers]


def _ascending(gpu: Device, x: GpuTensor) -> GpuTensor:
    return sort(gpu, x.reshape(1, x.size, 1), x.size).reshape(x.size)
