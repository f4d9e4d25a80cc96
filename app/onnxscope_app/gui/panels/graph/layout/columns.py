"""Packs paths and long links into columns on both sides of the trunk, the short ones innermost so that they nest."""

import heapq
from dataclasses import dataclass
from operator import add

import numpy as np

from onnxscope_app.gui.arrays import Floats, Ints
from onnxscope_app.gui.panels.graph.layout.paths import Neighbours

BOX_MARGIN = 18.0
WIRE_MARGIN = 10.0
CROSSING = 400.0
"""The distance from the trunk that is as bad as one crossing."""
TRUNK = 0


@dataclass(frozen=True)
class _Columns:
    top: list[int]
    bottom: list[int]
    of_box: Ints
    of_link: Ints
    """Where each link runs down past the rows between its ends."""


def place(paths: list[list[int]], links: Ints, row: Ints, widths: Floats) -> tuple[Floats, Floats]:
    """The x of each box's centre, and of each link's vertical run. The first path is the trunk, at 0."""
    columns = _columns(paths, links, row)
    count = len(columns.top)

    # A joint is where a link changes column, in the gap under some row.
    source, target = links.T
    one = np.concatenate([columns.of_box[source], columns.of_box[target]])
    other = np.tile(columns.of_link, 2)
    gap = np.concatenate([row[source], row[target] - 1])
    one, other, gap = (values[one != other] for values in (one, other, gap))
    near = np.concatenate([one, other])
    joined, gaps = Neighbours(near, np.concatenate([other, one]), count), Neighbours(near, np.tile(gap, 2), count)

    heights = np.subtract(columns.bottom, columns.top) + 1
    starts = heights.cumsum() - heights
    reach = np.full(heights.sum(), WIRE_MARGIN)
    reach[(starts - columns.top)[columns.of_box] + row] = widths / 2 + BOX_MARGIN

    rows = int(row.max()) + 1
    trunk_reach = float(widths[paths[TRUNK]].max()) / 2 + BOX_MARGIN
    outline = {side: [trunk_reach] * rows for side in (-1, 1)}
    passing = {side: np.zeros(rows, np.intp) for side in (-1, 1)}
    x = [0.0] * count
    for column, parent in _outwards(joined, heights.tolist()):
        top, end = columns.top[column], columns.bottom[column] + 1
        own = reach[starts[column] : starts[column] + end - top].tolist()
        offers = []
        for side in (-1, 1) if parent == TRUNK else (-1 if x[parent] < 0 else 1,):
            distance = max(abs(x[parent]), *map(add, outline[side][top:end], own))
            crossings = sum(
                passing[side][at] if neighbour == TRUNK else x[neighbour] * side < 0
                for neighbour, at in zip(joined[column], gaps[column], strict=True)
            )
            offers.append((distance + CROSSING * crossings, side, distance))
        _, side, distance = min(offers)
        x[column] = side * distance
        outline[side][top:end] = [distance + half for half in own]
        passing[side][top : end - 1] += 1
    positions = np.array(x)
    return positions[columns.of_box], positions[columns.of_link]


def _columns(paths: list[list[int]], links: Ints, row: Ints) -> _Columns:
    """A long link lengthens the path that it ends or begins. Otherwise a source's long links share a new column."""
    boxes = np.fromiter((box for path in paths for box in path), np.intp)
    of_box = np.empty(len(row), np.intp)
    of_box[boxes] = np.repeat(np.arange(len(paths)), [len(path) for path in paths])
    following = np.full(len(row), -1)
    following[boxes[:-1]] = boxes[1:]
    source, target = links.T
    straight = (following[source] == target) & (of_box[source] == of_box[target])
    long = np.flatnonzero(~straight & (row[target] - row[source] > 1))
    shared = np.bincount(source[long], minlength=len(row)) > 1

    rows, column_of = row.tolist(), of_box.tolist()
    top, bottom = [rows[path[0]] for path in paths], [rows[path[-1]] for path in paths]
    of_link = of_box[source]
    wires: dict[int, int] = {}
    for link, start, end in zip(long.tolist(), source[long].tolist(), target[long].tolist(), strict=True):
        if column_of[start] != TRUNK and paths[column_of[start]][-1] == start:
            column = column_of[start]
        elif column_of[end] != TRUNK and top[column_of[end]] == rows[end] and not shared[start]:
            column = column_of[end]
        elif (column := wires.setdefault(start, len(top))) == len(top):
            top.append(rows[start] + 1)
            bottom.append(rows[start] + 1)
        top[column], bottom[column] = min(top[column], rows[start] + 1), max(bottom[column], rows[end] - 1)
        of_link[link] = column
    return _Columns(top, bottom, of_box, of_link)


def _outwards(joined: Neighbours, heights: list[int]) -> list[tuple[int, int]]:
    """Each column but the trunk, with the one it hangs from. Its own branches follow it, before any taller sibling."""
    count = len(heights)
    found, parents = [-1] * count, [TRUNK] * count
    clock = 0
    for root in range(count):
        waiting = [root]
        while waiting:
            column = heapq.heappop(waiting)
            if found[column] >= 0:
                continue
            neighbours = joined[column]
            latest = max(neighbours, key=found.__getitem__, default=TRUNK)
            parents[column] = latest if found[latest] >= 0 else TRUNK
            found[column], clock = clock, clock + 1
            for neighbour in neighbours:
                if found[neighbour] < 0:
                    heapq.heappush(waiting, neighbour)

    tallest_first = np.argsort(heights[1:], kind="stable")[::-1] + 1
    children = Neighbours(np.array(parents)[tallest_first], tallest_first, count)
    order, stack = [], children[TRUNK]
    while stack:
        column = stack.pop()
        order.append((column, parents[column]))
        stack += children[column]
    return order
