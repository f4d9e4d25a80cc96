"""Gives each box a row, below those of all its sources."""

import numpy as np

from onnxscope_app.gui.arrays import Flags, Ints
from onnxscope_app.gui.panels.graph.layout.paths import both_ways, depths

LONGEST = 120
"""Rows that a link may span."""
LONGEST_SHARED = 24
"""The same for a source with `MANY` targets, such as an attention mask."""
MANY = 4


def assign(links: Ints, minor: Flags, trunk: list[int]) -> Ints:
    """A branch starts right under its source. What only prepares an operand, or waits long, sinks to its use."""
    count = len(minor)
    above, below = both_ways(links, count)
    row = depths(above, range(count))
    anchored = [False] * count
    for vertex in trunk:
        anchored[vertex] = True
    for vertex in np.flatnonzero(~minor).tolist():
        anchored[vertex] = anchored[vertex] or any(map(anchored.__getitem__, above[vertex]))
    for vertex in reversed(range(count)):
        targets = below[vertex]
        lowest = min(map(row.__getitem__, targets), default=row[vertex] + 1) - 1
        saved = len(targets) - len(above[vertex])
        if not anchored[vertex] or saved > 0 or (saved == 0 and lowest - row[vertex] > LONGEST_SHARED):
            row[vertex] = lowest
    return np.unique(row, return_inverse=True)[1]


def too_long(links: Ints, row: Ints) -> Flags:
    """A shared source keeps its nearest target, so that it does not seem unused."""
    source, target = links.T
    span = row[target] - row[source]
    nearest = np.full(len(row), len(row))
    np.minimum.at(nearest, source, span)
    shared = np.bincount(source, minlength=len(row))[source] >= MANY
    return np.asarray((span > LONGEST) | (shared & (span > LONGEST_SHARED) & (span > nearest[source])))
