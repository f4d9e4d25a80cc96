"""Lends a tensor's buffer to a view that draws it in another context of the share group."""

from collections import deque
from weakref import WeakKeyDictionary

from onnxscope.backends.gpu import gl
from onnxscope.backends.gpu.device import Device
from onnxscope.backends.gpu.tensor import GpuTensor

_spent: WeakKeyDictionary[Device, deque[int]] = WeakKeyDictionary()
"""Fences of ended leases. A lease may end on a thread with no context, so the next one made deletes them."""


class Lease:
    """Made on the device's thread. The view waits on `fence`, binds `name`, and keeps this until its draws are done."""

    fence = 0

    def __init__(self, tensor: GpuTensor) -> None:
        device = tensor.memory.device
        device.activate()
        self._spent = _spent.setdefault(device, deque())
        while self._spent:
            device.gl.delete_sync(self._spent.popleft())
        self.tensor = tensor
        self.name: int = tensor.buffer.name
        self.fence = device.gl.fence_sync(gl.SYNC_GPU_COMMANDS_COMPLETE, 0)
        device.gl.flush()  # or another context could wait for a fence that is never submitted

    def __del__(self) -> None:
        if self.fence:
            self._spent.append(self.fence)
