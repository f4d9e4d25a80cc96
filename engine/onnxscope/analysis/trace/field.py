"""The receptive field of an element: the box around all that it depends on in an input of the model."""

import heapq
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress

import numpy as np

from onnxscope.analysis.trace import sites
from onnxscope.backends.cpu.backend import CpuBackend
from onnxscope.debugger import Stepper
from onnxscope.errors import NodeError
from onnxscope.lanes.history import Slot
from onnxscope.operators import moves, pointwise, rows
from onnxscope.operators.reading import Index, Site
from onnxscope.operators.table import Trait, operator
from onnxscope.tensors import Array, Shape, Value

Box = tuple[Index, Index]
"""The first and the last index on every axis."""

_POINTWISE = pointwise.broadcast, pointwise.where


def field(stepper: Stepper, name: str, index: Sequence[int], step: int, *, near: bool = False) -> Mapping[str, Box]:
    """By the name of each input that it depends on, in lane A.

    `near` leaves out what comes by way of statistics of a whole tensor, as in a normalisation or a gate.
    """
    start = stepper.slot(name, "a", step)
    boxes: dict[Slot, Box] = {start: (tuple(index), tuple(index))}
    waiting = [(-start.call.serial, 0, start)] if start.call else []

    def shape(slot: Slot | None) -> Shape | None:
        if slot is None:
            return None
        return stepper.measurer.summary(slot).shape if slot.constant is None else slot.constant.shape

    with closing(CpuBackend()) as cpu:
        while waiting:  # Latest first, so that a box is complete before it is passed on.
            slot = heapq.heappop(waiting)[2]
            assert slot.call
            node, inputs = slot.call.node, slot.call.inputs[: len(slot.call.node.inputs)]

            def value(position: int, inputs: Sequence[Slot | None] = inputs) -> Value:
                return stepper.history.value(inputs[position])

            site = sites.site_of(
                cpu, node, [*map(shape, inputs)], value, slot.call.outputs.index(slot), shape(slot) or ()
            )
            wanted = [
                p for p, each in enumerate(inputs) if each and each.constant is None and 0 not in (shape(each) or ())
            ]
            for position, box in () if node.static else _spans(site, boxes[slot], wanted, near):
                source = inputs[position]
                assert source
                if source not in boxes and source.call:
                    heapq.heappush(waiting, (-source.call.serial, len(boxes), source))
                boxes[source] = _around(np.array([*box, *boxes.get(source, ())], np.int64))
    fed = {each: stepper.slot(each, "a", -1) for each in stepper.feeds.values}
    return {each: boxes[slot] for each, slot in fed.items() if slot in boxes}


def _spans(site: Site, box: Box, wanted: Sequence[int], near: bool) -> Iterator[tuple[int, Box]]:
    """Every rule but those that copy keeps the order of its elements, so the two corners settle a box."""
    entry, found = operator(site.node.kind), dict[int, Array]()
    if entry.reads in _POINTWISE or (near and entry.reads is rows.normalisation and not site.output):
        full = [position for position in wanted if site.shapes[position] == site.shape]
        wanted = full if near and full else wanted
        corners = [site.broadcast(wanted, corner) for corner in box]
        found = {position: np.concatenate([corner[position] for corner in corners]) for position in corners[0]}
    elif len(box[0]) == len(site.shape):
        readings = [sites.read(site, corner) for corner in box]
        for position in readings[0].sources.keys() & readings[1].sources.keys():
            found[position] = np.concatenate([reading.sources[position] for reading in readings])
        copied = {*wanted} & {*moves.data_of(site)}
        if Trait.COPIES in entry.traits and readings[0].exact and box[0] != box[1] and copied:
            with suppress(NodeError):
                found = dict(moves.origins(site, tuple(slice(a, b + 1) for a, b in zip(*box, strict=True))))
    for position in wanted:
        dims = site.shapes[position] or ()
        if position not in found or not dims:
            yield position, ((0,) * len(dims), tuple(length - 1 for length in dims))
        elif found[position].size:
            yield position, _around(np.stack(np.unravel_index(found[position], dims), 1))


def _around(indices: Array) -> Box:
    return tuple(indices.min(0).tolist()), tuple(indices.max(0).tolist())
