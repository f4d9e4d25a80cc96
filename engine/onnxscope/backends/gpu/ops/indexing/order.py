"""A stable sort of integer keys in linear time.

An invocation walks one chunk in order, so nothing here needs a barrier or an atomic.
"""

import numpy as np

from onnxscope.backends.gpu.device import Device
from onnxscope.backends.gpu.ops.movement import strided
from onnxscope.backends.gpu.ops.reducing.cumulative import scan
from onnxscope.backends.gpu.ops.reducing.fold import SUM
from onnxscope.backends.gpu.tensor import GpuTensor

_CHUNK = 256
_DIGIT_BITS = 8


def stable_order(gpu: Device, keys: GpuTensor, limit: int) -> GpuTensor:
    """The positions of int32 keys below `limit`, by key and then by position: a radix sort."""
    chunks = -(-keys.size // _CHUNK)
    order = keys
    for shift in range(0, max((limit - 1).bit_length(), 1), _DIGIT_BITS):
        slots = strided.full(gpu, [chunks << _DIGIT_BITS], np.zeros((), np.int32))
        placed = gpu.empty([keys.size], np.int32)
        for places in (False, True):
            if places:
                slots = scan(gpu, slots, 0, SUM, exclusive=1, in_order=_CHUNK)
            gpu.launch(
                "ops/indexing/radix.glsl",
                reads={"keys": keys, "order": order},
                writes={"slots": slots, "placed": placed},
                threads=chunks,
                defines={"DIGIT_BITS": _DIGIT_BITS},
                uniforms={"size": keys.size, "chunk": _CHUNK, "shift": shift, "places": places},
            )
        order = placed
    return order
