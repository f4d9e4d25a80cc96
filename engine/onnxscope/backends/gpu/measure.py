"""Statistics and errors of float tensors, reduced on the GPU.

Each invocation measures its share of the elements at its own scale and writes one row; the few rows are combined here
in float64. Other types are read back, since their values do not fit a float: they are mostly indices and masks.
"""

import math

import numpy as np

from onnxscope.backends.gpu.device import LOOP_BUDGET, View
from onnxscope.backends.gpu.errors import Unsupported
from onnxscope.backends.gpu.tensor import GpuTensor
from onnxscope.tensors import Array, DeviceTensor, Difference, Statistics, to_host
from onnxscope.tensors.difference import MASK_LEVEL, of_arrays, relative_error
from onnxscope.tensors.dtypes import is_float
from onnxscope.tensors.statistics import of_array


def _row(counts: str, floats: str) -> np.dtype[np.void]:
    return np.dtype([(name, "i4") for name in counts.split()] + [(name, "f4") for name in floats.split()])


# These mirror the rows that are written by statistics.glsl and difference.glsl.
_STATISTICS = _row(
    "finite nans positive_infs negative_infs zeros minimum_at maximum_at nonfinite_at",
    "minimum maximum scale mean spread",
)
_DIFFERENCE = _row(
    "nonfinite unequal nonfinite_at worst_at", "half_gap a_scale b_scale aa bb ab dd mask_scale mask_aa mask_dd"
)
_NOWHERE = 0x7FFFFFFF


def statistics(tensor: GpuTensor) -> Statistics:
    if not _measurable(tensor):
        return of_array(tensor.numpy())
    rows = _reduce("statistics.glsl", _STATISTICS, x=tensor)
    counts = [int(rows[name].sum()) for name in ("nans", "positive_infs", "negative_infs", "zeros")]
    first = _first(rows["nonfinite_at"])
    rows = rows[rows["finite"] > 0]
    if not rows.size:
        return Statistics(tensor.size, counts[0], counts[1], counts[2], first_nonfinite_at=first)
    minimum, maximum = float(rows["minimum"].min()), float(rows["maximum"].max())
    scales = rows["scale"].astype(np.float64)
    means = rows["mean"] / scales
    mean = float(np.average(means, weights=rows["finite"]))
    spread = (rows["spread"] / scales**2 + rows["finite"] * (means - mean) ** 2).sum()
    deviation = math.sqrt(max(spread, 0) / rows["finite"].sum())
    lowest = _first(rows["minimum_at"][rows["minimum"] == minimum])
    highest = _first(rows["maximum_at"][rows["maximum"] == maximum])
    nans, positive, negative, zeros = counts
    return Statistics(
        tensor.size, nans, positive, negative, zeros, minimum, maximum, mean, deviation, lowest, highest, first
    )


def difference(reference: Array | DeviceTensor, b: GpuTensor) -> Difference:
    if not (_measurable(b) and is_float(reference.dtype) and reference.dtype.itemsize <= 4):
        return of_arrays(to_host(reference), b.numpy())
    a = reference if isinstance(reference, GpuTensor) else b.memory.device.tensor(to_host(reference))
    try:
        rows = _reduce("difference.glsl", _DIFFERENCE, a=a, b=b)
    except Unsupported:  # no room for A's copy
        return of_arrays(to_host(reference), b.numpy())
    a_scale, b_scale, mask_scale = (rows[name].astype(np.float64) for name in ("a_scale", "b_scale", "mask_scale"))

    def norm(name: str, scale: Array) -> float:
        return math.sqrt((rows[name] / scale**2).sum())

    a_norm, b_norm = norm("aa", a_scale), norm("bb", b_scale)
    error = relative_error(norm("dd", np.minimum(a_scale, b_scale)), a_norm)
    mask_error = relative_error(norm("mask_dd", mask_scale), norm("mask_aa", mask_scale))
    dot = float((rows["ab"] / (a_scale * b_scale)).sum())
    nonfinite, unequal, half_gap = int(rows["nonfinite"].sum()), int(rows["unequal"].sum()), rows["half_gap"].max()
    return Difference(
        error=max(error, mask_error),
        max_abs=2 * float(half_gap),
        cosine=min(dot / (a_norm * b_norm), 1.0) if a_norm and b_norm else float(a_norm == b_norm),
        nonfinite=nonfinite,
        unequal=unequal,
        worst_at=_first(rows["nonfinite_at"] if nonfinite else rows["worst_at"][rows["half_gap"] == half_gap]),
    )


def _measurable(tensor: GpuTensor) -> bool:
    return tensor.storage.glsl == "float" and tensor.size > 0 and tensor.memory.host is None


def _first(indices: Array) -> int | None:
    index = int(indices.min())
    return None if index == _NOWHERE else index


def _reduce(shader: str, row: np.dtype[np.void], **tensors: GpuTensor) -> Array:
    tensor = next(iter(tensors.values()))
    gpu = tensor.memory.device
    gpu.activate()
    quads = -(-tensor.size // 4)
    # Two passes over a share, each with an inner loop of four, must fit the loop budget.
    share = min(max(-(-quads // (512 if gpu.software else 16_384)), 64), LOOP_BUDGET // 16)
    threads = -(-quads // share)
    rows = gpu.empty((threads, row.itemsize // 4), np.int32)
    # A GPU wants neighbouring invocations to read neighbouring memory; a CPU wants each to read straight on.
    start, step = (share, 1) if gpu.software else (1, threads)
    gpu.launch(
        shader,
        reads={name: View(value, "vec4") for name, value in tensors.items()},
        writes={"rows": rows},
        threads=threads,
        local_size=64,
        defines={"MASK_LEVEL": MASK_LEVEL, "ROW": row.itemsize // 4},
        uniforms={"size": tensor.size, "share": share, "start": start, "step": step},
    )
    return rows.numpy().view(row).reshape(-1)
