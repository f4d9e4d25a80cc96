"""The factors of a product. The kernels read both as rows of quads: four neighbouring terms of the sum."""

import math
from dataclasses import dataclass
from typing import Literal

from onnxscope.backends.gpu.device import Device, bits
from onnxscope.backends.gpu.ops.common.digits import divisor, radix
from onnxscope.backends.gpu.ops.product.window import Window, xyz
from onnxscope.backends.gpu.tensor import GpuTensor
from onnxscope.tensors import Shape

Load = Literal["FOUR_ROWS", "FOUR_TERMS", "STRIDED", "PATCHES"]
"""The quickest way to read four of an operand's elements, as staging.glsl names it."""


@dataclass(frozen=True)
class Matrices:
    """A stack of matrices, the sum running along each row. The right factor is thus given transposed."""

    tensor: GpuTensor
    count: int
    """One matrix serves a whole stack of the other factor."""
    rows: int
    terms: int
    transposed: bool = False
    """The tensor holds terms × rows."""

    @property
    def quads(self) -> int:
        return -(-self.terms // 4)

    @property
    def places(self) -> int:
        return self.rows

    @property
    def load(self) -> Load:
        if self.transposed and self.rows > 1:
            return "STRIDED" if self.rows % 4 else "FOUR_ROWS"
        return "STRIDED" if self.terms % 4 else "FOUR_TERMS"

    @property
    def layout(self) -> Shape:
        """The strides of a matrix, a row and a term, and the terms in a row."""
        matrix = 0 if self.count == 1 else self.rows * self.terms
        return (matrix, 1, self.rows, self.terms) if self.transposed else (matrix, self.terms, 1, self.terms)

    def widened(self, gpu: Device) -> "Matrices":
        """The same matrices, in rows of whole quads."""
        if self.load == "FOUR_TERMS":
            return Matrices(self.tensor, self.count, self.rows, self.terms)
        packed = pack(gpu, self.tensor, self.count, self.layout, (self.rows,))
        return Matrices(packed, self.count, self.rows, 4 * self.quads)


@dataclass(frozen=True)
class Patches:
    """Images as one matrix for each group, never written out: a row for each place of the window in each image.

    Its terms run over the window's taps, and within a tap over the group's channels, padded to whole quads.
    """

    tensor: GpuTensor
    count: int
    window: Window

    @property
    def channels(self) -> int:
        return self.tensor.shape[1] // self.count

    @property
    def places(self) -> int:
        return math.prod(self.window.output)

    @property
    def rows(self) -> int:
        return self.tensor.shape[0] * self.places

    @property
    def load(self) -> Load:
        return "FOUR_ROWS" if self.places % 4 == 0 and self.window == Window.pointwise(self.window.size) else "PATCHES"

    @property
    def layout(self) -> Shape:
        """The strides of a group, an image and a channel, and the channels in a group."""
        plane = math.prod(self.window.size)
        return self.channels * plane, self.tensor.shape[1] * plane, plane, self.channels


def filters(gpu: Device, w: GpuTensor, groups: int) -> Matrices:
    """A convolution's weights, with their terms in the order of Patches."""
    outputs, channels, taps = w.shape[0], w.shape[1], math.prod(w.shape[2:])
    by_tap = Matrices(w, outputs, taps, channels, transposed=True)
    if taps > 1:
        by_tap = by_tap.widened(gpu)
    return Matrices(by_tap.tensor, groups, outputs // groups, taps * by_tap.terms)


def pack(
    gpu: Device, x: GpuTensor, images: int, source: Shape, size: Shape, frame: tuple[Shape, Shape, Shape] | None = None
) -> GpuTensor:
    """Puts channels last and pads them to quads. `frame` gives the extent, steps and pads of the points to take."""
    extent, steps, pads = frame or (size, (), ())
    quads = -(-source[3] // 4)

    def make() -> GpuTensor:
        y = gpu.empty((images, *extent, 4 * quads), x.dtype)
        gpu.launch(
            "ops/product/pack.glsl",
            reads={"x": bits(x)},
            writes={"y": bits(y)},
            threads=y.size // 4,
            uniforms={
                "quads": divisor(quads),
                "radix": radix(*xyz(extent)),
                "window": [xyz(size), xyz(steps), xyz(pads, 0)],
                "source": source,
            },
        )
        return y

    return gpu.derive(x, ("quads", images, source, size, frame), make)
