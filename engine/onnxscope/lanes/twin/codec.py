"""Between a tensor as model B stores it and the same tensor in model A's type."""

from dataclasses import dataclass, replace

import ml_dtypes
import numpy as np

from onnxscope.tensors import Array, DType, Value, is_float, to_host
from onnxscope.tensors.planes import Planes, planes_of
from onnxscope.tensors.slicing import Slicing
from onnxscope.tensors.statistics import Statistics, of_array
from onnxscope.tensors.value import DeviceTensor


@dataclass(frozen=True)
class Codec:
    """Encoding what was decoded gives the stored value back, so lane B can be kept in A's types."""

    stored: DType
    shown: DType
    scale: Array | None = None
    zero: Array | None = None
    axis: int = 0

    def decode(self, value: Value) -> Value:
        if self.stored == self.shown:
            return value
        array = to_host(value)
        with np.errstate(all="ignore"):
            if self.scale is not None:
                array = (array.astype(np.float64) - self._along(self.zero, array)) * self._along(self.scale, array)
            shown = np.asarray(array, self.shown)
        return shown if is_float(self.shown) or np.array_equal(shown, array) else array  # No integer may wrap.

    def sample(self, array: Array, at: Array) -> Array:
        """The elements at these flat positions, decoded."""
        if self.scale is None or self.scale.size == 1:
            return np.asarray(self.decode(array.flat[at]))
        scale, zero = (
            np.broadcast_to(self._along(each, array), array.shape).flat[at] for each in (self.scale, self.zero)
        )
        return np.asarray(replace(self, scale=scale, zero=zero, axis=0).decode(array.flat[at]))

    def encode(self, value: Value) -> Value:
        if self.stored == self.shown:
            return value
        if isinstance(value, Decoded) and value.codec is self:
            return value.stored
        array = to_host(value)
        with np.errstate(all="ignore"):
            if self.scale is not None:
                array = array / self._along(self.scale, array)
                if not is_float(self.stored):
                    codes = ml_dtypes.iinfo(self.stored)
                    array = np.clip(np.rint(array) + self._along(self.zero, array), codes.min, codes.max)
            return np.asarray(array, self.stored)

    def same_grid(self, other: "Codec") -> bool:
        """Whether each code means the same in both."""
        pairs = zip(self.parameters, other.parameters, strict=True)
        return self.stored == other.stored and all(
            x.shape == y.shape and np.allclose(x, y, 1e-6, 0, True) for x, y in pairs
        )

    @property
    def parameters(self) -> list[Array]:
        """The scale and the zero point, as vectors."""
        return [np.ravel(0 if each is None else each).astype(np.float64) for each in (self.scale, self.zero)]

    @property
    def per_tensor(self) -> bool:
        return self.scale is not None and self.scale.size == 1

    @property
    def ends(self) -> tuple[float, float, float]:
        """The lowest and the highest value that it can hold, and the step. NaN unless it is one integer grid."""
        if not self.per_tensor or is_float(self.stored):
            return np.nan, np.nan, np.nan
        (scale, zero), codes = (each.item() for each in self.parameters), ml_dtypes.iinfo(self.stored)
        return (codes.min - zero) * scale, (codes.max - zero) * scale, scale

    def _along(self, parameter: Array | None, array: Array) -> Array:
        values = np.asarray(0 if parameter is None else parameter).astype(np.float64)
        return (
            values.reshape(-1, *[1] * (array.ndim - 1 - self.axis % array.ndim))
            if values.size != 1
            else values.reshape(())
        )


class Decoded(DeviceTensor):
    """A weight of model B, or what is made from weights alone, in A's type. Only the form that B reads is kept."""

    def __init__(self, codec: Codec, stored: Array) -> None:
        self.codec, self.stored = codec, stored
        self.shape, self.size, self.dtype = stored.shape, stored.size, codec.shown

    def numpy(self) -> Array:
        return np.asarray(self.codec.decode(self.stored))

    def statistics(self) -> Statistics:
        return of_array(self.numpy())

    def planes(self, slicing: Slicing) -> Planes:
        return planes_of(self.numpy(), slicing)

    def footprint(self) -> tuple[int, int]:
        return id(self.stored), self.stored.nbytes
