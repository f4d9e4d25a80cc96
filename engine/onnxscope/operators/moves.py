"""Operators that copy elements. Where each one lands is found by running the node on the elements' own numbers."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from onnxscope import text
from onnxscope.operators import resampling
from onnxscope.operators.reading import NOTHING, Index, Reading, Site, summed, unknown
from onnxscope.tensors import Array

_FIRST = 2.0**40 + 0.5
"""The number of the first element. No value that a node fills in, from a float32 attribute, is near it."""
_DATA = {"Pad": (0, 2), "Scatter": (0, 2), "ScatterND": (0, 2), "ScatterElements": (0, 2)}


def data_of(site: Site) -> Sequence[int]:
    """The positions of the inputs that are copied from."""
    positions = range(len(site.shapes)) if site.node.op == "Concat" else _DATA.get(site.node.op, (0,))
    return [position for position in positions if site.has(position)]


def origins(site: Site, where: Any) -> Iterator[tuple[int, Array]]:
    """For each input that is copied from, the flat indices of its elements that land in a part of the result."""
    numbers, start = {}, _FIRST
    for position in data_of(site):
        numbers[position] = np.arange(math.prod(site.dims(position)), dtype=float).reshape(site.dims(position))
        numbers[position] += start
        start += numbers[position].size
    operands = [numbers[p] if p in numbers else site.value(p) if site.has(p) else None for p in range(len(site.shapes))]
    landed = np.ravel(site.run(operands)[where]) - _FIRST
    for position, each in numbers.items():
        yield position, landed[(landed >= 0) & (landed < each.size) & (landed % 1 == 0)].astype(np.int64)
        landed = landed - each.size


def moved(site: Site, index: Index) -> Reading:
    if site.get("reduction", "none") != "none":
        return unknown(site, index)
    sources = dict(origins(site, index))
    if site.node.op == "GatherElements":
        sources |= site.broadcast([1], index)
    elif site.node.op == "GatherND":
        *rows, length = site.dims(1)
        sources[1] = site.at(1, *index[: len(rows)], range(length))
    return _copy(site, sources)


def reshaped(site: Site, index: Index) -> Reading:
    if site.node.is_random or site.output:  # a Dropout that trains, or its mask
        return unknown(site, index)
    return _copy(site, {0: np.array([np.ravel_multi_index(index, site.shape) if index else 0])})


def gathered(site: Site, index: Index) -> Reading:
    """An embedding table is too large to number."""
    axis, rank = site.get("axis", 0) % len(site.dims(0)), len(site.dims(1))
    pick = index[axis : axis + rank]
    row = int(site.value(1)[pick]) % site.dims(0)[axis]
    return _copy(site, {0: site.at(0, *index[:axis], row, *index[axis + rank :]), 1: site.at(1, *pick)})


def resized(site: Site, index: Index) -> Reading:
    node, mode = site.node, site.get("mode", "nearest")
    operands = (site.value(position) if site.has(position) else None for position in range(1, len(site.shapes)))
    radius = resampling.RADII[mode]
    axes, weights, places = [np.array([at]) for at in index], np.ones(1), []
    for line in sorted(resampling.lines(node, np.broadcast_to(0, site.dims(0)), *operands), key=lambda line: line.axis):
        at = line.positions(nearest=not radius)[[index[line.axis]]]
        places.append(f"{text.number(float(at[0]))} on axis {line.axis}")
        if line.outside(at)[0]:
            value = site.get("extrapolation_value", 0.0)
            words = f"It lies outside the input, at {places[-1]}, and takes the extrapolation value."
            return Reading({0: NOTHING}, words, lambda _, value=value: {"result": value})  # type: ignore[misc]
        taps, shares = line.taps(node, at, radius) if radius else (line.nearest(at), np.ones(1))
        shares = np.bincount(taps.ravel().clip(0, line.source - 1), shares.ravel())
        axes[line.axis] = np.flatnonzero(shares)
        weights = np.outer(weights, shares[axes[line.axis]]).ravel()
    how = f"A {mode} blend of {text.count(weights.size, 'element')}" if radius else "The nearest element"
    words = f"{how}, for the position {' and '.join(places)}." if places else "No axis is resized."
    return summed({0: site.at(0, *axes)}, words, weights=weights)


def _copy(site: Site, sources: dict[int, Array]) -> Reading:
    position = next((position for position in data_of(site) if sources[position].size), None)
    if position is None:
        return Reading(sources, f"{site.node.op} fills it in, and reads it from no input.")
    mode = f", in {site.get('mode')} mode" if site.get("mode") else ""
    return Reading(sources, f"A copy of one element{mode}.", lambda values: {"result": values[position][0]})
