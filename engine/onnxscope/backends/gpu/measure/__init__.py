"""Statistics and errors, reduced on the GPU to sixteen numbers. Sums are in float64, as they are on the host.

Tensors of 64-bit elements are read back: they are mostly indices.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from onnxscope.backends.gpu.errors import Unsupported
from onnxscope.backends.gpu.pool import capacity
from onnxscope.backends.gpu.shader import LOOP_BUDGET, Dispatch, Variant
from onnxscope.tensors import Array, DeviceTensor, Difference, Statistics, to_host
from onnxscope.tensors.difference import MASK_LEVEL, of_arrays, relative_error
from onnxscope.tensors.dtypes import is_float
from onnxscope.tensors.statistics import BLOCK, of_array

if TYPE_CHECKING:
    from onnxscope.backends.gpu.device import Device
    from onnxscope.backends.gpu.tensor import GpuTensor

_NOWHERE = 0x7FFFFFFF
_GROUP, _MOST_GROUPS = 128, 512
_TABLE = capacity(_MOST_GROUPS * 16 * 8)
_FAINT = 1e-25
"""Below this the denormals matter, which a driver may have summed as zeros."""


def statistics(tensor: GpuTensor) -> Statistics:
    memory = tensor.memory
    if not memory.statistics:  # A reshape has those of its operand.
        memory.statistics = (measurable(tensor) and _statistics(tensor)) or of_array(tensor.numpy())
    return memory.statistics


def _statistics(tensor: GpuTensor) -> Statistics | None:
    if not (found := _reduce("statistics.glsl", x=tensor)):
        return None
    counts, (origin, total, squares, _), (lowest, highest, *_), places = found
    nans, positive, negative, zeros = map(int, counts)
    minimum_at, maximum_at, first, _ = map(_index, places)
    size, kind = tensor.size, tensor.storage.glsl
    if not (finite := size - nans - positive - negative):
        return Statistics(size, nans, positive, negative, first_nonfinite_at=first)
    minimum, maximum = _ranked(int(lowest), kind), _ranked(~int(highest), kind)
    if 0 < max(-minimum, maximum) < _FAINT:
        return None
    offset = total / finite
    moments = origin + offset, math.sqrt(max(squares / finite - offset * offset, 0.0))
    mean, deviation = (float(minimum), 0.0) if minimum == maximum else moments
    return Statistics(
        size, nans, positive, negative, zeros, minimum, maximum, mean, deviation, minimum_at, maximum_at, first
    )


def difference(reference: Array | DeviceTensor, b: GpuTensor) -> Difference:
    floats = is_float(reference.dtype) and is_float(b.dtype) and reference.dtype.itemsize <= 4
    found = None
    if measurable(b) and (floats or reference.dtype == b.dtype):
        a = reference if isinstance(reference, type(b)) else b.memory.device.tensor(to_host(reference))
        found = _reduce("difference.glsl", a=a, b=b)
    if not found:
        return of_arrays(to_host(reference), b.numpy())
    (nonfinite, unequal, mask_aa, mask_dd), (aa, bb, ab, dd), (narrowest, *_), (worst_at, nonfinite_at, *_) = found
    errors = (relative_error(math.sqrt(gaps), math.sqrt(own)) for gaps, own in ((dd, aa), (mask_dd, mask_aa)))
    return Difference(
        error=max(errors),
        max_abs=max(0.0, -narrowest),
        cosine=min(ab / math.sqrt(aa * bb), 1.0) if aa and bb else float(aa == bb),
        nonfinite=int(nonfinite),
        unequal=int(unequal),
        exact=not floats,
        worst_at=_index(nonfinite_at if nonfinite else worst_at),
    )


def measurable(tensor: GpuTensor) -> bool:
    """A few integers do not repay compiling a program for their type."""
    least = 0 if is_float(tensor.dtype) else BLOCK
    return tensor.storage.dtype.itemsize == 4 and tensor.size > least and tensor.memory.host is None


def _index(place: float) -> int | None:
    return None if place == _NOWHERE else int(place)


def _ranked(rank: int, kind: str) -> float:
    """The number that has this rank in elements.glsl."""
    if kind == "float":
        return math.copysign(struct.unpack("f", struct.pack("I", abs(rank)))[0], rank)
    return rank if kind == "int" else rank + (1 << 31)


def _reduce(shader: str, **tensors: GpuTensor) -> Sequence[Sequence[float]] | None:
    """The four parts of reduce.glsl's `Found`. None if the GPU has no room, or cannot compile the shader."""
    tensor = next(iter(tensors.values()))
    gpu, size = tensor.memory.device, tensor.size
    gpu.activate()
    groups = min(-(-size // (_GROUP * 16)), _MOST_GROUPS)
    if gpu.software:  # As few as the loop budget allows, but some for each core.
        groups = max(min(-(-groups // 16), 8), -(-size // (_GROUP * LOOP_BUDGET // 2)))
    found = np.empty((4, 4))
    try:
        buffers = [each.buffer.name for each in tensors.values()]
        table = gpu.pool.take(_TABLE)
        try:
            variant = _variant(shader, tuple(tensors), tensor.storage.glsl, gpu.software)
            _launch(gpu, variant, [*buffers, table.name], size, groups)
            if groups > 1:
                _launch(gpu, _variant("rows.glsl"), [table.name], groups, 1)
            gpu.read(table, found)
        finally:
            gpu.pool.returned.append(table)
    except Unsupported:
        return None
    rows: list[list[float]] = found.tolist()
    return rows


@cache
def _variant(shader: str, tensors: tuple[str, ...] = (), kind: str = "float", software: bool = False) -> Variant:
    bindings = *((name, "uvec4", False) for name in tensors), ("table", "dvec4", True)
    defines = (kind.upper(), ""), ("STRAIGHT_ON", software), ("MASK_LEVEL", MASK_LEVEL)
    return Variant(f"measure/{shader}", bindings, defines, _GROUP, by_group=True)


def _launch(gpu: Device, variant: Variant, buffers: Sequence[int], size: int, groups: int) -> None:
    """`Device.launch` without its timing, splitting and recording, which would cost more than the measure."""
    program = gpu.program(variant)
    gpu.submit(Dispatch(program, program.pack({"size": size, "work_items": (0, groups)}), groups, 1), buffers)
