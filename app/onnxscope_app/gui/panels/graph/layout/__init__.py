"""A layered drawing of a directed acyclic graph, in plain Python and numpy.

Boxes stand in rows. The graph is cut into paths, each of which gets a column to itself, so that it is drawn straight;
the longest is the trunk. An edge moves sideways only between rows or through free space, so it meets no box.
"""

from dataclasses import dataclass

import numpy as np

from onnxscope_app.gui.arrays import Flags, Floats, Ints
from onnxscope_app.gui.panels.graph.layout import columns, routes, rows
from onnxscope_app.gui.panels.graph.layout.paths import Paths

STUB_SIZE = 132.0, 22.0


@dataclass(frozen=True)
class Layout:
    rects: Floats
    """Left, top, right and bottom of each box, and then of each stub."""
    stubs: Ints
    """The links that are too long to follow. Each is drawn from a small box of its own, just above its target."""
    routes: Floats
    """Ten points for each link: a line, a cubic curve, a line, a cubic curve and a line."""
    trunk: list[int]


def lay_out(sizes: Floats, links: Ints, minor: Flags) -> Layout:
    """`links` are distinct (source, target) pairs with source < target. `minor` boxes keep off the trunk."""
    count = len(sizes)
    if not count:
        return Layout(np.zeros((0, 4)), np.zeros(0, np.intp), np.zeros((0, 10, 2)), [])
    paths = Paths(links, minor)
    row = rows.assign(links, minor, paths.trunk)
    stubs = np.flatnonzero(rows.too_long(links, row) & ~paths.follows(links))
    links = links.copy()
    links[stubs, 0] = count + np.arange(len(stubs))
    row = np.concatenate([row, row[links[stubs, 1]] - 1])
    sizes = np.concatenate([sizes, np.tile(STUB_SIZE, (len(stubs), 1))])
    x, via = columns.place(paths.cover(np.delete(links, stubs, 0), len(sizes)), links, row, sizes[:, 0])
    rects, points = routes.draw(x, via, row, sizes, links)
    return Layout(rects, stubs, points, paths.trunk)
