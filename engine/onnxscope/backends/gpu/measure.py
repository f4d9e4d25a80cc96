"""Statistics and errors of float tensors, reduced on the GPU.

Each invocation measures its share of the elements at its own scale and writes a column of results, which are combined
here in float64. Other types are read back, since their values do not fit a float: they are mostly indices and masks.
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

_NOWHERE = 0x7FFFFFFF


def statistics(tensor: GpuTensor) -> Statistics:
    if not _measurable(tensor):
        return of_array(tensor.numpy())
    if not tensor.memory.statistics:  # A reshape has those of its operand.
        tensor.memory.statistics = _combined(tensor.size, *_reduce("statistics.glsl", 8, 5, x=tensor))
    return tensor.memory.statistics


def _combined(size: int, integers: Array, floats: Array) -> Statistics:
    finite, nans, positive, negative, zeros = integers[:5].sum(1).tolist()
    first = None
    if finite < size:
        first, some = _first(integers[7]), integers[0] > 0
        integers, floats = integers[:, some], floats[:, some]
    if not finite:
        return Statistics(size, nans, positive, negative, first_nonfinite_at=first)
    counts, minima, maxima, scales, means, spreads = integers[0].astype(np.float64), *floats
    minimum, maximum, means = float(minima.min()), float(maxima.max()), means / scales
    mean = float((counts * means).sum()) / finite
    spread = float((spreads / scales**2 + counts * (means - mean) ** 2).sum())
    deviation = math.sqrt(max(spread, 0) / finite)
    lowest, highest = _first(integers[5][minima == minimum]), _first(integers[6][maxima == maximum])
    return Statistics(size, nans, positive, negative, zeros, minimum, maximum, mean, deviation, lowest, highest, first)


def difference(reference: Array | DeviceTensor, b: GpuTensor) -> Difference:
    if not (_measurable(b) and is_float(reference.dtype) and reference.dtype.itemsize <= 4):
        return of_arrays(to_host(reference), b.numpy())
    a = reference if isinstance(reference, GpuTensor) else b.memory.device.tensor(to_host(reference))
    try:
        integers, floats = _reduce("difference.glsl", 4, 10, a=a, b=b)
    except Unsupported:  # no room for A's copy
        return of_arrays(to_host(reference), b.numpy())
    nonfinite, unequal = integers[:2].sum(1).tolist()
    half_gaps, a_scale, b_scale, aa, bb, ab, dd, mask_scale, mask_aa, mask_dd = floats

    def norm(squares: Array, scale: Array) -> float:
        return math.sqrt((squares / scale**2).sum())

    a_norm, b_norm = norm(aa, a_scale), norm(bb, b_scale)
    error = relative_error(norm(dd, np.minimum(a_scale, b_scale)), a_norm)
    mask_error = relative_error(norm(mask_dd, mask_scale), norm(mask_aa, mask_scale))
    dot, half_gap = float((ab / (a_scale * b_scale)).sum()), float(half_gaps.max())
    return Difference(
        error=max(error, mask_error),
        max_abs=2 * half_gap,
        cosine=min(dot / (a_norm * b_norm), 1.0) if a_norm and b_norm else float(a_norm == b_norm),
        nonfinite=nonfinite,
        unequal=unequal,
        worst_at=_first(integers[2] if nonfinite else integers[3][half_gaps == half_gap]),
    )


def _measurable(tensor: GpuTensor) -> bool:
    return tensor.storage.glsl == "float" and tensor.size > 0 and tensor.memory.host is None


def _first(indices: Array) -> int | None:
    index = int(indices.min())
    return None if index == _NOWHERE else index


def _reduce(shader: str, integers: int, floats: int, **tensors: GpuTensor) -> tuple[Array, Array]:
    """A row for each integer and for each float that the shader puts, in its order."""
    tensor = next(iter(tensors.values()))
    gpu = tensor.memory.device
    gpu.activate()
    quads = -(-tensor.size // 4)
    # Two passes over a share, each with an inner loop of four, must fit the loop budget.
    share = min(max(-(-quads // (512 if gpu.software else 16_384)), 64), LOOP_BUDGET // 16)
    threads = -(-quads // share)
    table = gpu.empty((integers + floats, threads), np.int32)
    # A GPU wants neighbouring invocations to read neighbouring memory; a CPU wants each to read straight on.
    start, step = (share, 1) if gpu.software else (1, threads)
    gpu.launch(
        shader,
        reads={name: View(value, "vec4") for name, value in tensors.items()},
        writes={"table": table},
        threads=threads,
        local_size=64,
        defines={"MASK_LEVEL": MASK_LEVEL},
        uniforms={"size": tensor.size, "share": share, "start": start, "step": step, "columns": threads},
    )
    rows = table.numpy()
    return rows[:integers], rows[integers:].view(np.float32).astype(np.float64)
