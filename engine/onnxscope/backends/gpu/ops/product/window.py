"""Where a convolution's kernel lies on its image."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from onnxscope.tensors import Shape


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
