"""What one element of a node's result is computed from, and how."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np
from msgspec import Struct

from onnxscope.model import Node
from onnxscope.tensors import Array, Shape

Index = tuple[int, ...]
Values = Mapping[int, Array]
"""By an input's position, its values at a reading's sources. Floats are float64."""
Work = Callable[[Values], Mapping[str, Any]]
"""Gives the quantities on the way to an element, by name. The last is the element itself."""

NOTHING: Array = np.zeros(0, np.int64)


class Site(Struct, frozen=True):
    """One result of a node, where it ran."""

    node: Node
    shapes: Sequence[Shape | None]
    """Of its inputs. None for one that is omitted, or is no tensor."""
    value: Callable[[int], Array]
    """An input, which may be costly to get."""
    output: int
    shape: Shape
    run: Callable[[Sequence[Any]], Any]
    """The same result from other inputs."""

    def get(self, attribute: str, default: Any = None) -> Any:
        return self.node.attributes.get(attribute, default)

    def has(self, position: int) -> bool:
        return position < len(self.shapes) and self.shapes[position] is not None

    def dims(self, position: int) -> Shape:
        shape = self.shapes[position]
        assert shape is not None
        return shape

    def at(self, position: int, *axes: Any) -> Array:
        """The flat indices of an input's elements at every combination of these coordinates, in row-major order."""
        found = np.zeros(1, np.int64)
        for length, coordinates in zip(self.dims(position), axes, strict=True):
            found = (found[:, None] * length + np.asarray(coordinates, np.int64)).ravel()
        return found

    def broadcast(self, positions: Iterable[int], index: Index) -> dict[int, Array]:
        """For each of these inputs that is given, the element that broadcasting puts at `index`."""
        shapes = {position: self.dims(position) for position in positions if self.has(position)}
        return {
            position: self.at(position, *(at % length for at, length in zip(index[-len(dims) :], dims, strict=False)))
            for position, dims in shapes.items()
        }

    def each(self, positions: Iterable[int], channel: int) -> dict[int, Array]:
        """For inputs that hold one value for each channel, or one for all."""
        return {p: np.array([channel % int(np.prod(self.dims(p)))]) for p in positions if self.has(p)}


class Reading(Struct, frozen=True):
    sources: Mapping[int, Array]
    """Flat indices, by an input's position. An input that is not here, such as a shape or pads, is read whole."""
    words: str
    work: Work | None = None
    """None if the element can only be had by running the node."""
    factors: tuple[int, ...] = ()
    """If it is a sum of terms: the inputs whose sources are multiplied, one of each for every term."""
    weights: Array | None = None
    """A further factor of each term, which no input holds."""
    exact: bool = True

    def terms(self, values: Values) -> Array:
        factors = [values[position].astype(np.float64) for position in self.factors]
        return reduce(np.multiply, factors if self.weights is None else [*factors, self.weights])


Rule = Callable[[Site, Index], Reading]


def unknown(site: Site, index: Index) -> Reading:
    words = f"It may have read any element of the inputs: there is no exact rule for this {site.node.op}."
    return Reading({}, words, exact=False)


def summed(
    sources: Mapping[int, Array],
    words: str,
    factors: tuple[int, ...] = (0,),
    weights: Array | None = None,
    finish: Callable[[Any, Values], Any] | None = None,
) -> Reading:
    """`finish` takes the sum of the terms to the element."""

    def work(values: Values) -> dict[str, Any]:
        total = reading.terms(values).sum()
        return {"sum": total, "result": finish(total, values)} if finish else {"result": total}

    reading = Reading(sources, words, work, factors, weights)
    return reading
