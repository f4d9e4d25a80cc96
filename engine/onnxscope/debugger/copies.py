"""Lane A's live tensors on lane B's device, so that each is uploaded once for its errors and its statistics."""

import numpy as np

from onnxscope.lanes.history import Slot
from onnxscope.tensors import Array, DeviceTensor, Value

_MOST, _MOST_BYTES = 16, 24 << 20
"""To keep from one step to the next. No budget counts them."""
_NEAR = 3
"""A software renderer's count so many times: they take the host's memory, and are soon made again."""


class Copies:
    def __init__(self) -> None:
        self._kept: dict[Slot, tuple[Array, DeviceTensor]] = {}

    def of(self, slot: Slot | None, value: Value) -> Value:
        """The copy, if there is one and `value` is the slot's own."""
        kept = self._kept.get(slot) if slot else None
        return kept[1] if kept and kept[0] is value else value

    def beside(self, slot: Slot, value: Value, other: Value) -> Value:
        """The slot's value, on the device of `other` if it is measured there."""
        if not (isinstance(other, DeviceTensor) and isinstance(value, np.ndarray) and value.shape == other.shape):
            return value
        reshaped = (copy for array, copy in self._kept.values() if _same_elements(array, value))
        if not (copy := other.beside(next(reshaped, value))):
            return value
        self._kept[slot] = value, copy
        return copy

    def thin(self) -> None:
        """Lets go of those that no later node reads, and of those that are made from weights and so would stay."""
        places, room = _MOST, _MOST_BYTES
        for slot in [*reversed(self._kept)]:
            copy = self._kept[slot][1]
            nbytes = copy.nbytes * (1 if copy.remote else _NEAR)
            if slot.uses and not (slot.call and slot.call.node.static) and places and nbytes <= room:
                places, room = places - 1, room - nbytes
            else:
                del self._kept[slot]

    def clear(self) -> None:
        self._kept.clear()


def _same_elements(a: Array, b: Array) -> bool:
    alike = a.size == b.size and a.dtype == b.dtype and a.flags.c_contiguous and b.flags.c_contiguous
    return a is b or (alike and np.may_share_memory(a, b) and a.ctypes.data == b.ctypes.data)
