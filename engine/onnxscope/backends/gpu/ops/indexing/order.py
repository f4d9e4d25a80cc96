"""Prefix sums and a stable sort of integer keys, both in linear time.

An invocation walks one chunk in order, so nothing here needs a barrier or an atomic.
"""

import numpy as np

from onnxscope.backends.gpu.device import Device
from onnxscope.backends.gpu.ops import strided
from onnxscope.backends.gpu.tensor import GpuTensor

_CHUNK = 256
_DIGIT_BITS = 8


def prefix_sums(gpu: Device, counts: GpuTensor) -> tuple[GpuTensor, GpuTensor]:
    """For int32 counts, the sum of all before each, and the sum of them all."""
    chunks = max(-(-counts.size // _CHUNK), 1)
    totals, sums = gpu.empty([chunks], np.int32), gpu.empty([counts.size], np.int32)
    uniforms = {"size": counts.size, "chunk": _CHUNK}
    writes = {"sums": sums, "totals": totals}
    gpu.launch("ops/indexing/prefix.glsl", reads={"counts": counts}, writes=writes, threads=chunks, uniforms=uniforms)
    if chunks == 1:
        return sums, totals
    starts, total = prefix_sums(gpu, totals)
    gpu.launch(
        "ops/indexing/carry.glsl", reads={"starts": starts}, writes={"sums": sums}, threads=sums.size, uniforms=uniforms
    )
    return sums, total


def stable_order(gpu: Device, keys: GpuTensor, limit: int) -> GpuTensor:
    """The positions of int32 keys below `limit`, by key and then by position: a radix sort."""
    chunks = -(-keys.size // _CHUNK)
    order = keys
    for shift in range(0, max((limit - 1).bit_length(), 1), _DIGIT_BITS):
        slots = strided.full(gpu, [chunks << _DIGIT_BITS], np.zeros((), np.int32))
        placed = gpu.empty([keys.size], np.int32)
        for places in (False, True):
            if places:
                slots, _ = prefix_sums(gpu, slots)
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
