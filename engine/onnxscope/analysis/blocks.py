"""Finds the blocks that a model repeats, and lines their nodes up: a row for each block, a column for each place."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from onnxscope.model import Model, Node
from onnxscope.model.origins import path

_NUMBERED = re.compile(r"\d+(?=/)")
_LONGEST, _SHORTEST = 400, 2
"""The nodes of a block that is told by its operators alone."""

Place = tuple[str, str, int]
"""Within a block: the scope, the operator, and how many such came before."""


@dataclass(frozen=True)
class Grid:
    name: str
    rows: Sequence[str]
    columns: Sequence[Place]
    cells: Mapping[tuple[int, int], Node]

    @property
    def shared(self) -> int:
        """How many of its nodes have a counterpart in most other blocks."""
        counts = Counter(column for _, column in self.cells)
        return sum(count for count in counts.values() if 2 * count > len(self.rows))


def grids(model: Model) -> list[Grid]:
    """By numbered scopes, the largest first; or, where names say nothing, by the order of the operators."""
    nodes = {node: path(node) for node in model.nodes.values() if not (node.static or node.is_constant)}
    families: dict[str, dict[str, list[tuple[str, Node]]]] = defaultdict(lambda: defaultdict(list))
    for node, name in nodes.items():
        for number in _NUMBERED.finditer(name):
            block, inside = name[: number.end()], name[number.end() + 1 :].rpartition("/")[0]
            families[re.sub(r"\d+(?=/|$)", "*", block)][block].append((inside, node))
    found, taken = [], set[Node]()
    candidates = (_grid(name, blocks) for name, blocks in families.items() if len(blocks) > 1)
    for grid in sorted(candidates, key=lambda grid: (grid.shared, len(grid.rows)), reverse=True):
        if grid.shared and taken.isdisjoint(grid.cells.values()):
            found.append(grid)
            taken.update(grid.cells.values())
    return found or list(_periodic(list(nodes)))


def _grid(name: str, blocks: Mapping[str, Sequence[tuple[str, Node]]]) -> Grid:
    rows = [dict(_places(members)) for members in blocks.values()]
    columns = {place: None for row in sorted(rows, key=len, reverse=True) for place in row}
    numbers = {place: number for number, place in enumerate(columns)}
    cells = {(number, numbers[place]): node for number, row in enumerate(rows) for place, node in row.items()}
    return Grid(name, list(blocks), list(columns), cells)


def _places(members: Sequence[tuple[str, Node]]) -> Iterator[tuple[Place, Node]]:
    seen = Counter[Hashable]()
    for scope, node in members:
        yield (scope, node.op, seen[scope, node.op]), node
        seen[scope, node.op] += 1


def _periodic(nodes: Sequence[Node]) -> Iterator[Grid]:
    """The longest stretch that is one sequence of operators over and over."""
    codes = np.unique([node.kind for node in nodes], return_inverse=True)[1]
    best = 0, 0, 0
    for period in range(_SHORTEST, min(_LONGEST, len(nodes) // 2) + 1):
        breaks = np.flatnonzero(np.r_[True, codes[period:] != codes[:-period], True])
        longest = int(np.diff(breaks).argmax())
        repeats = int(breaks[longest + 1] - breaks[longest] - 1) // period
        if repeats * period > best[0]:
            best = repeats * period, period, int(breaks[longest])
    repeated, period, start = best
    if repeated:
        firsts = enumerate(range(start, start + repeated + period, period))
        blocks = {f"block {n}": [("", node) for node in nodes[first : first + period]] for n, first in firsts}
        yield _grid(f"{period} operators that repeat", blocks)
