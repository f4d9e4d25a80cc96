"""Statistics and errors, reduced on the GPU to sixteen numbers. Sums are in float64, as they are on the host.

Tensors of 64-bit elements are read back: they are mostly indices.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from onnxscope.tensors import Array, DeviceTensor, Difference, Statistics, to_host
from onnxscope.tensors.difference import relative_error
from onnxscope.tensors.dtypes import is_float
from onnxscope.tensors.statistics import BLOCK, of_array

if TYPE_CHECKING:
    from onnxscope.backends.gpu.measure.reducer import Found, Reducer
    from onnxscope.backends.gpu.tensor import GpuTensor

_NOWHERE = 0x7FFFFFFF
_WORD, _FLOAT = struct.Struct("I"), struct.Struct("f")
_FAINT = 1e-25
"""Below this the denormals matter, which a driver may have summed as zeros."""


def begin_statistics(tensor: GpuTensor) -> None:
    """They are kept with its memory, so that a reshape has those of its operand."""
    memory = tensor.memory
    if memory.statistics is None and _measurable(tensor):
        memory.statistics = memory.device.reducer.begin("statistics", tensor)


def statistics(tensor: GpuTensor) -> Statistics:
    begin_statistics(tensor)
    memory = tensor.memory
    if not isinstance(found := memory.statistics, Statistics):
        if found == []:
            memory.device.reducer.finish()
        found = memory.statistics = (found and _statistics(tensor, found)) or of_array(tensor.numpy())
    return found


def _statistics(tensor: GpuTensor, found: Found) -> Statistics | None:
    nans, positive, negative, zeros = map(int, found[:4])
    origin, total, squares = found[4:7]
    lowest, highest, minimum_at, maximum_at = int(found[8]), int(found[9]), int(found[12]), int(found[13])
    first = _index(found[14])
    size, kind = tensor.size, tensor.storage.glsl
    if not (finite := size - nans - positive - negative):
        return Statistics(size, nans, positive, negative, first_nonfinite_at=first)
    minimum, maximum = _ranked(lowest, kind), _ranked(~highest, kind)
    if 0 < max(-minimum, maximum) < _FAINT:
        return None
    if first == 0 and 0 < maximum - minimum < 1e-3 * abs(maximum):  # The sums were about zero, which is far off.
        return None
    offset = total / finite
    moments = origin + offset, math.sqrt(max(squares / finite - offset * offset, 0.0))
    mean, deviation = (float(minimum), 0.0) if minimum == maximum else moments
    return Statistics(
        size, nans, positive, negative, zeros, minimum, maximum, mean, deviation, minimum_at, maximum_at, first
    )


def begin_difference(reference: Array | DeviceTensor, b: GpuTensor) -> Callable[[], Difference] | None:
    if not comparable(reference, b):
        return None
    gpu = b.memory.device
    a = reference if isinstance(reference, type(b)) else gpu.tensor(to_host(reference))
    found = gpu.reducer.begin("difference", a, b)
    return None if found is None else partial(_difference, gpu.reducer, found, not is_float(b.dtype))


def _difference(reducer: Reducer, found: Found, exact: bool) -> Difference:
    if not found:
        reducer.finish()
    nonfinite, unequal, mask_aa, mask_dd, aa, bb, ab, dd, narrowest, _, _, _, worst_at, nonfinite_at, _, _ = found
    errors = (relative_error(math.sqrt(gaps), math.sqrt(own)) for gaps, own in ((dd, aa), (mask_dd, mask_aa)))
    return Difference(
        error=max(errors),
        max_abs=max(0.0, -narrowest),
        cosine=min(ab / math.sqrt(aa * bb), 1.0) if aa and bb else float(aa == bb),
        nonfinite=int(nonfinite),
        unequal=int(unequal),
        exact=exact,
        worst_at=_index(nonfinite_at if nonfinite else worst_at),
    )


def comparable(a: Array | DeviceTensor, b: GpuTensor) -> bool:
    """Narrow integers are not uploaded for it, as they would take up to four times their size."""
    if is_float(a.dtype) and is_float(b.dtype):
        return a.dtype.itemsize <= 4 and _measurable(b)
    return a.dtype == b.dtype and (a.dtype.itemsize == 4 or isinstance(a, type(b))) and _measurable(b)


def _measurable(tensor: GpuTensor) -> bool:
    """A few integers do not repay compiling a program for their type."""
    least = 0 if is_float(tensor.dtype) else BLOCK
    return tensor.storage.dtype.itemsize == 4 and tensor.size > least and tensor.memory.host is None


def _index(place: float) -> int | None:
    return None if place == _NOWHERE else int(place)


def _ranked(rank: int, kind: str) -> float:
    """The number that has this rank in elements.glsl."""
    if kind == "float":
        return math.copysign(_FLOAT.unpack(_WORD.pack(abs(rank)))[0], rank)
    return rank if kind == "int" else rank + (1 << 31)
