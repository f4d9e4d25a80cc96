"""A value is a numpy array, a tensor on a device, a sequence, a map or an empty optional. All are immutable."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from onnxscope.tensors.difference import Difference
    from onnxscope.tensors.planes import Planes
    from onnxscope.tensors.slicing import Slicing
    from onnxscope.tensors.statistics import Statistics

Array: TypeAlias = NDArray[Any]
DType: TypeAlias = np.dtype[Any]
Shape: TypeAlias = tuple[int, ...]


class DeviceTensor(ABC):
    """A tensor that is measured where it lives, so that it need not be read back."""

    __slots__ = ()

    shape: Shape
    dtype: DType
    size: int

    @abstractmethod
    def numpy(self) -> Array:
        """Reads it back."""

    @abstractmethod
    def statistics(self) -> Statistics: ...

    @abstractmethod
    def difference(self, reference: Array | DeviceTensor) -> Difference:
        """Compares it with a tensor of the same shape."""

    def beside(self, like: Array | DeviceTensor) -> DeviceTensor | None:
        """As many other elements, in this tensor's shape and on its device, if they can then be measured there."""
        return None

    @abstractmethod
    def planes(self, slicing: Slicing) -> Planes:
        """Every channel, for a view. The slicing may be of any shape with as many elements."""

    @property
    def nbytes(self) -> int:
        return self.footprint()[1]

    @abstractmethod
    def footprint(self) -> tuple[int, int]:
        """An identity of its memory, which aliases share, and that memory's size in bytes."""


Value: TypeAlias = "Array | DeviceTensor | list[Any] | dict[Any, Any] | None"


def to_host(value: Value) -> Any:
    """The same value with every tensor in it as a numpy array."""
    if isinstance(value, DeviceTensor):
        return value.numpy()
    return [to_host(item) for item in value] if isinstance(value, list) else value
