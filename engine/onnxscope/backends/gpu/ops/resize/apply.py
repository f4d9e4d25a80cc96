"""Applies the tables on the GPU."""

import math
from collections.abc import Mapping

import numpy as np

from onnxscope.backends.gpu.device import Bindings, Device, View, bits
from onnxscope.backends.gpu.ops.common.digits import divisor, radix
from onnxscope.backends.gpu.ops.common.layout import around, runs, with_dim
from onnxscope.backends.gpu.ops.movement.remap import remap
from onnxscope.backends.gpu.ops.resize.taps import Taps
from onnxscope.backends.gpu.tensor import GpuTensor
from onnxscope.tensors import Array

_MOST_TAPS = 1024
"""A longer filter is summed in parts, which keeps both its loop and its rounding error short."""
_STRIP = 16


def pick(gpu: Device, x: GpuTensor, picks: Mapping[int, Array], fill: Array) -> GpuTensor:
    """Takes the given indices along each of some axes, bit for bit. An index of -1 gives `fill`."""
    y = gpu.empty((len(picks[axis]) if axis in picks else dim for axis, dim in enumerate(x.shape)), x.dtype)
    starts = dict(zip(picks, np.cumsum([0, *map(len, picks.values())]), strict=False))
    groups = runs([axis in picks for axis in range(x.rank)])
    table = gpu.tensor(np.concatenate([*picks.values()]).astype(np.int32))
    tables = [starts.get(group.start, -1) for group in groups]
    reads: Bindings = {"picks": table, "fill": bits(gpu.tensor(fill))}
    return remap(gpu, "ops/resize/pick.glsl", x, y, groups, reads, tables=tables, origin=0)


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
    floats = x.storage.glsl == "float"
    width = 4 if floats and inner % 4 == 0 else 1
    along = floats and inner == 1 and target % 4 == 0
    if along:  # A tap of four neighbouring results is one vector of each table.
        indices, weights = (table.reshape(-1, 4, taps).swapaxes(1, 2) for table in (indices, weights))
    gpu.launch(
        "ops/resize/blend.glsl",
        reads={
            "x": View(x, "vec4" if width == 4 else x.storage.glsl),
            "indices": View(gpu.tensor(indices.astype(np.int32)), "ivec4" if along else "int"),
            "weights": View(gpu.tensor(weights.astype(x.storage.dtype)), "vec4" if along else x.storage.glsl),
        },
        writes={"y": View(y, "vec4" if along or width == 4 else x.storage.glsl)},
        threads=y.size // (4 if along else width),
        steps=taps,
        local_size=256,
        defines={"ALONG": along},
        uniforms={"source": source, "target": len(indices), "inner": inner // width, "taps": taps},
    )
    return y


def bilinear(gpu: Device, x: GpuTensor, axis: int, rows: Taps, columns: Taps) -> GpuTensor:
    """Blends floats along `axis` and the next one in one trip through memory. Each must have two taps."""
    size = len(columns.indices), len(rows.indices)
    y = gpu.empty((*x.shape[:axis], size[1], size[0], *x.shape[axis + 2 :]), x.dtype)
    planes, lines, line = around(x.shape, axis)
    inner = line // x.shape[axis + 1]
    width = 1 if size[0] * inner % 4 else 4
    strips = size[0] * inner // width, -(-size[1] // _STRIP), planes
    indices, weights = map(np.concatenate, zip(columns, rows, strict=True))
    gpu.launch(
        "ops/resize/bilinear.glsl",
        reads={
            "x": x,
            "indices": View(gpu.tensor(indices.astype(np.int32)), "ivec2"),
            "weights": View(gpu.tensor(weights.astype(np.float32)), "vec2"),
        },
        writes={"y": View(y, "vec4" if width == 4 else "float")},
        threads=math.prod(strips),
        defines={"STRIP": _STRIP, "WIDTH": width},
        uniforms={"radix": radix(*strips), "inner": divisor(inner), "strides": (line, lines * line), "size": size},
    )
    return y
