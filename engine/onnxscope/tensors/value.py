"""A value is a numpy array, a tensor on a device, a sequence, a map or an empty optional. All are immutable."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Final, TypeAlias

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


class DeviceTensor:
    """A tensor that is measured where it lives, so that it need not be read back. An ABC would slow every step."""

    __slots__ = ()

    shape: Shape
    dtype: DType
    size: int

    @abstractmethod
    def numpy(self) -> Array:
        """Reads it back."""

    @abstractmethod
    def statistics(self) -> Statistics: ...

    def begin_statistics(self) -> None:
        """Lets the device work them out while the host goes on."""

    def begin_difference(self, reference: Array | DeviceTensor) -> Callable[[], Difference] | None:
        """Likewise, against a tensor of the same shape. The result waits for it. None if the host must compare them."""
        return None

    def beside(self, like: Array | DeviceTensor) -> DeviceTensor | None:
        """As many other elements, in this tensor's shape and on its device, if they can then be measured there."""
        return None

    @abstractmethod
    def planes(self, slicing: Slicing) -> Planes:
        """Every channel, for a view. The slicing may be of any shape with as many elements."""

    @property
    def remote(self) -> bool:
        """It takes none of the host's memory."""
        return False

    @property
    def nbytes(self) -> int:
        return self.footprint()[1]

    @abstractmethod
    def footprint(self) -> tuple[int, int]:
        """An identity of its memory, which aliases share, and that memory's size in bytes."""


TENSORS: Final = np.ndarray, DeviceTensor
Value: TypeAlias = "Array | DeviceTensor | list[Any] | dict[Any, Any] | None"


def to_host(value: Value) -> Any:
    """The same value with every tensor in it as a numpy array."""
    if isinstance(value, DeviceTensor):
        return value.numpy()
    return [to_host(item) for item in value] if isinstance(value, list) else value
