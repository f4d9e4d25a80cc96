"""The arithmetic that an operator needs. A multiply-add counts as two, and any function of one element as one."""

import math
from collections.abc import Callable, Sequence

from msgspec import Struct

from onnxscope.model import Node
from onnxscope.tensors import Shape


class Unknown(Exception):
    """A formula needs a shape that is not known."""


class Sizes(Struct, frozen=True):
    node: Node
    inputs: Sequence[Shape | None]
    results: int
    """Elements of the first output."""

    def shape(self, position: int) -> Shape:
        if position >= len(self.inputs) or (shape := self.inputs[position]) is None:
            raise Unknown
        return shape

    def elements(self, position: int) -> int:
        return math.prod(self.shape(position))

    def bias(self, position: int) -> int:
        return self.results * any(self.node.inputs[position : position + 1])


Formula = Callable[[Sizes], int]


def each(operations: int) -> Formula:
    return lambda of: operations * of.results


def convolution(weights: int, bias: int) -> Formula:
    return lambda of: 2 * of.results * math.prod(of.shape(weights)[1:]) + of.bias(bias)


def transposed_convolution(of: Sizes) -> int:
    return 2 * of.elements(0) * math.prod(of.shape(1)[1:]) + of.bias(2)


def product(right: int) -> Formula:
    return lambda of: 2 * of.results * (of.shape(0)[-1] if of.inputs[right] is None else of.shape(right)[-2:][0])


def gemm(of: Sizes) -> int:
    return 2 * of.results * of.shape(1)[bool(of.node.attributes.get("transB"))] + of.bias(2)


def recurrence(of: Sizes) -> int:
    """Every weight is used once for each time step of each sequence."""
    return 2 * math.prod(of.shape(0)[:2]) * (of.elements(1) + of.elements(2))


def pool(of: Sizes) -> int:
    return of.results * math.prod(of.node.attributes["kernel_shape"])


def reduction(of: Sizes) -> int:
    return of.elements(0)


def variadic(of: Sizes) -> int:
    return of.results * (len(of.inputs) - 1)
