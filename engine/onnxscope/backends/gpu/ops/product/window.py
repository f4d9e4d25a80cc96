"""Where a convolution's kernel lies on its image."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from onnxscope.tensors import Shape

Divisor = tuple[int, int, int]


@dataclass(frozen=True)
class Window:
    """Each field has one number for each spatial axis."""

    size: Shape
    kernel: Shape
    strides: Shape
    dilations: Shape
    pads: Shape
    """Before the image. Those after it show only in `output`."""
    output: Shape

    @classmethod
    def pointwise(cls, size: Shape) -> "Window":
        ones = (1,) * len(size)
        return cls(size, ones, ones, ones, (0,) * len(size), size)

    @property
    def taps(self) -> int:
        return math.prod(self.kernel)

    def uniform(self) -> list[Shape]:
        return [xyz(self.size), xyz(self.strides), xyz(self.dilations), xyz(self.pads, 0)]


def xyz(values: Sequence[int], fill: int = 1) -> Shape:
    """Up to three axes as shaders take them, the fastest first."""
    return (*reversed(values), fill, fill, fill)[:3]


def divisor(value: int) -> Divisor:
    """What `quotient` in digits.glsl needs, by Granlund and Montgomery's method. Exact for dividends below 2³¹."""
    value = max(value, 1)
    shift = (value - 1).bit_length()
    return value, (((1 << shift) - value) << 32) // value + 1, shift


def radix(*dims: int) -> list[Divisor]:
    """What `digits` needs to split an index over three dimensions, the fastest first."""
    return [divisor(dim) for dim in dims]
