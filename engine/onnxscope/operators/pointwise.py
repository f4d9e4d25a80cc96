"""Operators that read one element of each input."""

import numpy as np

from onnxscope.operators.reading import NOTHING, Index, Reading, Site, Values


def broadcast(site: Site, index: Index) -> Reading:
    def work(values: Values) -> dict[str, object]:
        operands = [values[position].reshape(()) if site.has(position) else None for position in positions]
        return {"result": site.run(operands)}

    positions = range(len(site.shapes))
    return Reading(site.broadcast(positions, index), f"{site.node.op} of one element of each input.", work)


def cast_like(site: Site, index: Index) -> Reading:
    return Reading({**site.broadcast([0], index), 1: NOTHING}, "One element, cast to the other input's type.")


def where(site: Site, index: Index) -> Reading:
    sources = site.broadcast(range(3), index)
    holds = bool(site.value(0).flat[sources[0][0]])
    chosen, other = (1, 2) if holds else (2, 1)
    words = f"The condition is {str(holds).lower()}, so it is taken from the {'first' if holds else 'second'} choice."
    return Reading({**sources, other: NOTHING}, words, lambda values: {"result": values[chosen][0]})


def quantisation(site: Site, index: Index) -> Reading:
    """The scale and the zero point are for the whole tensor, for each slice along an axis, or for each block."""
    axis, block = site.get("axis", 1) % max(len(index), 1), site.get("block_size", 0)
    if block:
        blocked = tuple(at // block if each == axis else at for each, at in enumerate(index))
        sources = site.broadcast([0], index) | site.broadcast([1, 2], blocked)
    else:
        sources = site.broadcast([0], index) | site.each([1, 2], index[axis] if index else 0)
    if site.node.op == "QuantizeLinear":
        return Reading(sources, "The value divided by the scale and rounded, plus the zero point.")

    def work(values: Values) -> dict[str, object]:
        return {"result": (np.float64(values[0][0]) - np.float64(values[2][0] if 2 in values else 0)) * values[1][0]}

    return Reading(sources, "The value less the zero point, times the scale.", work)


def no_values(site: Site, index: Index) -> Reading:
    return Reading(dict.fromkeys(range(len(site.shapes)), NOTHING), "It depends on a shape, and reads no element.")


def settings(site: Site, index: Index) -> Reading:
    return Reading({}, f"{site.node.op} makes it from its settings alone.")
