"""A tensor in a GPU buffer."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING

import numpy as np
from msgspec import Struct, field

from onnxscope.backends.gpu import measure
from onnxscope.backends.gpu.errors import Unsupported
from onnxscope.backends.gpu.pool import Buffer, capacity
from onnxscope.backends.gpu.storage import Storage, storage
from onnxscope.backends.protocol import HOST_ELEMENTS
from onnxscope.tensors import Array, DeviceTensor, Difference, DType, Shape, Statistics, to_host
from onnxscope.tensors.planes import Planes, planes_of
from onnxscope.tensors.slicing import Slicing
from onnxscope.tensors.statistics import BLOCK

if TYPE_CHECKING:
    from onnxscope.backends.gpu.device import Device
    from onnxscope.backends.gpu.measure.reducer import Found


class Memory(Struct, eq=False):
    """What a tensor shares with its aliases. The buffer returns to the pool when the last reference ends."""

    device: Device
    nbytes: int
    buffer: Buffer | None = None
    sealed: bool = False
    """Its values are final. Until then, the node that is making it may write to it."""
    host: Array | None = None
    """The values that were, or are yet to be, uploaded. A small tensor keeps them."""
    constant: bool = False
    fixed: bool = False
    """A kernel may plan by its values, or by what it has derived from them."""
    derived: dict[Hashable, GpuTensor] = field(default_factory=dict)
    """Rearrangements of a constant, made once."""
    statistics: Statistics | Found | None = None

    def __del__(self) -> None:
        if self.buffer is not None:
            self.device.pool.returned.append(self.buffer)


class GpuTensor(DeviceTensor, Struct, eq=False, weakref=True):
    """Contiguous and row-major, from the start of its buffer."""

    memory: Memory
    shape: Shape
    dtype: DType
    size: int = 0

    def __post_init__(self) -> None:
        self.size = self.size or math.prod(self.shape)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def remote(self) -> bool:
        return not self.memory.device.software

    @property
    def storage(self) -> Storage:
        return storage(self.dtype)

    @property
    def buffer(self) -> Buffer:
        """Made, and filled from the host, on first use. Only the device's thread may be the first."""
        memory = self.memory
        if memory.buffer is None:
            buffer = memory.device.allocate(memory.nbytes)
            try:
                if memory.host is not None:
                    memory.device.write(buffer, memory.host.astype(self.storage.dtype, copy=False))
            except BaseException:
                memory.device.pool.returned.append(buffer)
                raise
            memory.buffer = buffer
            if self.size > HOST_ELEMENTS:
                memory.host = None
        return memory.buffer

    def reshape(self, *shape: int) -> GpuTensor:
        """An alias of the same buffer."""
        alias = GpuTensor(self.memory, tuple(map(int, shape)), self.dtype)
        if alias.size != self.size:
            raise ValueError(f"cannot reshape {self.shape} to {shape}")
        return alias

    def known(self) -> Array | None:
        """Its values, if the host has them. A kernel may look only through this, so that its replay knows."""
        if self.memory.host is None:
            return None
        self.memory.device.see(self.memory)
        return self.memory.host.reshape(self.shape)

    def numpy(self) -> Array:
        if (known := self.known()) is not None:
            return known
        array = np.empty(self.shape, self.storage.dtype)
        self.memory.device.read(self.buffer, array)
        with np.errstate(all="ignore"):
            return array.astype(self.dtype, copy=False)

    def element(self, index: int) -> Array:
        """Reads back one element, by flat index."""
        if (known := self.known()) is not None:
            return np.asarray(known.flat[index])
        array = np.empty((), self.storage.dtype)
        self.memory.device.read(self.buffer, array, index * array.itemsize)
        return array.astype(self.dtype)

    def statistics(self) -> Statistics:
        return measure.statistics(self)

    def begin_statistics(self) -> None:
        measure.begin_statistics(self)

    def begin_difference(self, reference: Array | DeviceTensor) -> Callable[[], Difference] | None:
        return measure.begin_difference(reference, self)

    def beside(self, like: Array | DeviceTensor) -> GpuTensor | None:
        if like.dtype != self.dtype or self.size <= BLOCK or not measure.comparable(like, self):
            return None
        copy = like if isinstance(like, GpuTensor) else self.memory.device.tensor(to_host(like))
        self.memory.device.activate()
        try:
            _ = copy.buffer
        except Unsupported:  # no room for it
            return None
        return copy.reshape(*self.shape)

    def planes(self, slicing: Slicing) -> Planes:
        """Types whose values do not fit a float are read back."""
        from onnxscope.backends.gpu.views.planes import GpuPlanes

        if self.storage.glsl != "float":
            return planes_of(self.numpy(), slicing)
        return GpuPlanes(self, slicing.lengths, slicing.strides, slicing.offset)

    def footprint(self) -> tuple[int, int]:
        return id(self.memory), capacity(self.memory.nbytes)

    def __repr__(self) -> str:
        return f"GpuTensor({self.dtype}, {self.shape})"
