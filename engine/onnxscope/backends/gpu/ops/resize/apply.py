"""Applies the tables on the GPU."""

import math
from collections.abc import Mapping

import numpy as np

from onnxscope.backends.gpu.device import Device, View, bits
from onnxscope.backends.gpu.ops.layout import around, runs, strides_of, with_dim
from onnxscope.backends.gpu.tensor import GpuTensor
from onnxscope.tensors import Array

_MOST_TAPS = 1024
"""A longer filter is summed in parts, which keeps both its loop and its rounding error short."""


def pick(gpu: Device, x: GpuTensor, picks: Mapping[int, Array], fill: Array) -> GpuTensor:
    """Takes the given indices along each of some axes, bit for bit. An index of -1 gives `fill`."""
    y = gpu.empty((len(picks[axis]) if axis in picks else dim for axis, dim in enumerate(x.shape)), x.dtype)
    starts = dict(zip(picks, np.cumsum([0, *map(len, picks.values())]), strict=False))
    strides, groups = strides_of(x.shape), runs([axis in picks for axis in range(x.rank)])
    gpu.launch(
        "ops/resize/pick.glsl",
        reads={
            "x": bits(x),
            "picks": gpu.tensor(np.concatenate([*picks.values()]).astype(np.int32)),
            "fill": bits(gpu.tensor(fill)),
        },
        writes={"y": bits(y)},
        threads=y.size,
        defines={"RANK": len(groups)},
        uniforms={
            "dims": [math.prod(y.shape[group]) for group in groups],
            "strides": [strides[group.stop - 1] for group in groups],
            "tables": [starts.get(group.start, -1) for group in groups],
        },
    )
    return y


def blend(gpu: Device, x: GpuTensor, axis: int, indices: Array, weights: Array) -> GpuTensor:
    """One weighted sum along `axis` for each row of the tables."""
    target, taps = indices.shape
    if taps > _MOST_TAPS:
        padding = (0, 0), (0, -taps % _MOST_TAPS)
        indices, weights = (np.pad(table, padding).reshape(-1, _MOST_TAPS) for table in (indices, weights))
        parts = np.arange(len(indices)).reshape(target, -1)
        return blend(gpu, blend(gpu, x, axis, indices, weights), axis, parts, np.ones(parts.shape))
    y = gpu.empty(with_dim(x.shape, axis, target), x.dtype)
    _, source, inner = around(x.shape, axis)
    width, element = (4, "vec4") if x.storage.glsl == "float" and inner % 4 == 0 else (1, x.storage.glsl)
    gpu.launch(
        "ops/resize/blend.glsl",
        reads={
            "x": View(x, element),
            "indices": gpu.tensor(indices.astype(np.int32)),
            "weights": gpu.tensor(weights.astype(x.storage.dtype)),
        },
        writes={"y": View(y, element)},
        threads=y.size // width,
        uniforms={"source": source, "target": target, "inner": inner // width, "taps": taps},
    )
    return y
