"""Writes at given indices. Updates that meet in one place apply in their own order, so results are deterministic."""

import math

import numpy as np

from onnxscope import text
from onnxscope.backends.gpu.device import Device, View, bits
from onnxscope.backends.gpu.errors import Invalid, Unsupported
from onnxscope.backends.gpu.ops.common.layout import around, axis_of, choice, with_dim
from onnxscope.backends.gpu.ops.indexing.locate import Located, index_bits, locate_elements, locate_tuples
from onnxscope.backends.gpu.ops.indexing.order import stable_order
from onnxscope.backends.gpu.ops.movement import strided
from onnxscope.backends.gpu.registry import op
from onnxscope.backends.gpu.tensor import GpuTensor
from onnxscope.tensors import is_float

# For floats, for integers, and for booleans.
_REDUCTIONS = {
    "none": None,
    "add": ("a + b", "a + b", "a | b"),
    "mul": ("a * b", "a * b", "a & b"),
    "max": ("nan_max(a, b)", "a > b ? a : b", "a | b"),
    "min": ("nan_min(a, b)", "a < b ? a : b", "a & b"),
    "mean": ("a + b", "a + b", None),
}


@op("Scatter", since=9)
@op("ScatterElements", since=11)
def scatter_elements(
    gpu: Device, x: GpuTensor, indices: GpuTensor, updates: GpuTensor, *, axis: int = 0, reduction: str = "none"
) -> GpuTensor:
    return _scatter(gpu, x, locate_elements(gpu, x.shape, indices, axis), updates, reduction)


@op("ScatterND", since=11)
def scatter_nd(
    gpu: Device, x: GpuTensor, indices: GpuTensor, updates: GpuTensor, *, reduction: str = "none"
) -> GpuTensor:
    return _scatter(gpu, x, locate_tuples(gpu, x.shape, indices), updates, reduction)


@op("TensorScatter", since=24)
def tensor_scatter(
    gpu: Device,
    cache: GpuTensor,
    update: GpuTensor,
    starts: GpuTensor | None = None,
    *,
    axis: int = -2,
    mode: str = "linear",
) -> GpuTensor:
    circular = choice({"linear": False, "circular": True}, "mode", mode)
    axis = axis_of(axis, cache.rank)
    if axis == 0:
        raise Invalid("its sequence axis is the batch axis")
    _, dim, inner = around(cache.shape, axis)
    alike = update.rank == cache.rank and with_dim(update.shape, axis) == with_dim(cache.shape, axis)
    if not alike or update.shape[axis] > dim or update.dtype != cache.dtype:
        raise Invalid(f"an update of {_described(update)} does not fit a cache of {_described(cache)}")
    starts = starts or gpu.tensor(np.zeros(cache.shape[0], np.int64))
    if starts.shape != cache.shape[:1] or starts.dtype != np.int64:
        raise Invalid(f"`write_indices` is {_described(starts)}, not one int64 for each of {cache.shape[0]} samples")
    y, count = gpu.empty(cache.shape, cache.dtype), update.shape[axis]
    gpu.launch(
        "ops/indexing/cache.glsl",
        reads={"x": bits(cache), "update": bits(update), "starts": index_bits(starts)},
        writes={"y": bits(y), "fault": gpu.fault_flag(f"a write of {count} positions leaves the cache of {dim}")},
        threads=y.size,
        uniforms={
            "dim": dim,
            "count": count,
            "inner": inner,
            "per_sample": math.prod(cache.shape[1:]),
            "circular": circular,
        },
    )
    return y


def _described(x: GpuTensor) -> str:
    return f"{text.shape(x.shape)} {x.dtype}"


def _scatter(gpu: Device, x: GpuTensor, located: Located, updates: GpuTensor, reduction: str) -> GpuTensor:
    expressions = choice(_REDUCTIONS, "reduction", reduction)
    if (updates.shape, updates.dtype) != (located.shape, x.dtype):
        raise Invalid(f"its updates are {_described(updates)}, not {text.shape(located.shape)} {x.dtype}")
    if not updates.size:
        return x
    if expressions is None:
        return _replace(gpu, x, located, updates)
    if x.dtype.kind == "c":
        raise Unsupported("it cannot reduce complex numbers")
    combine = expressions[0 if is_float(x.dtype) else 2 if x.dtype == bool else 1]
    if combine is None:
        raise Invalid("booleans have no mean")
    return _reduce(gpu, x, located, updates, combine, mean=reduction == "mean")


def _replace(gpu: Device, x: GpuTensor, located: Located, updates: GpuTensor) -> GpuTensor:
    """The last update of a row wins, as it does in a plain loop."""
    y, keys = gpu.empty(x.shape, x.dtype), located.keys
    winners = strided.full(gpu, [located.rows], np.array(-1, np.int32))
    gpu.launch("ops/indexing/claim.glsl", reads={"keys": keys}, writes={"winners": winners}, threads=keys.size)
    gpu.launch(
        "ops/indexing/replace.glsl",
        reads={"x": bits(x), "updates": bits(updates), "winners": winners},
        writes={"y": bits(y)},
        threads=y.size,
        uniforms={"inner": math.prod(located.row_shape)},
    )
    return y


def _reduce(gpu: Device, x: GpuTensor, located: Located, updates: GpuTensor, combine: str, *, mean: bool) -> GpuTensor:
    """Sorts the updates by row, folds whole chunks of them ahead, and then folds each row's own run.

    However many updates meet in one row, its loop takes no more than about three chunks' length.
    """
    y, keys, inner = gpu.empty(x.shape, x.dtype), located.keys, math.prod(located.row_shape)
    chunk, floats = max(1024, math.isqrt(keys.size)), is_float(x.dtype)
    partials = gpu.empty([keys.size // chunk, inner], np.complex128 if mean else x.dtype)
    partial_type = ("dvec2" if floats else "i64vec2") if mean else x.storage.glsl
    reads = {"x": x, "updates": updates, "keys": keys, "order": stable_order(gpu, keys, located.rows)}
    for finishes, threads in ((False, partials.size), (True, y.size)):
        gpu.launch(
            "ops/indexing/reduce.glsl",
            reads=reads,
            writes={"partials": View(partials, partial_type), "y": y},
            threads=threads,
            steps=3 * chunk,
            defines={"COMBINE": combine, "MEAN": mean, "FLOATS": floats},
            uniforms={"size": keys.size, "chunk": chunk, "inner": inner, "finishes": finishes},
        )
    return y
