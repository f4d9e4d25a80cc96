"""How a product is shared out among a hardware GPU's work groups.

The costs were fitted to the times of ResNet-50's and MiniLM's products on an H200. Only their ratios matter. A smaller
GPU merely splits some sums that it need not.
"""

from functools import lru_cache
from typing import NamedTuple

LONGEST_SLICE = 1024
"""Quads that one accumulator may add. Longer sums are split: they would lose accuracy, and overrun the loop budget."""


class Tile(NamedTuple):
    """The fields are the defines of shared.glsl."""

    rows: int
    columns: int
    own_rows: int
    own_columns: int
    depth: int
    stages: int

    @property
    def invocations(self) -> int:
        return (self.rows // self.own_rows) * (self.columns // self.own_columns)


class Cost(NamedTuple):
    """Of a tile's work group, in microseconds."""

    busy: float
    """What each quad takes of its multiprocessor."""
    latency: float
    """For each quad. The groups that are `resident` together wait it out together."""
    resident: int
    setup: float


TILES = {
    Tile(32, 64, 4, 4, 4, 2): Cost(0.074, 0.028, 4, 0.16),
    Tile(64, 64, 8, 4, 4, 2): Cost(0.134, 0.02, 3, 0.41),
    Tile(64, 128, 8, 8, 2, 2): Cost(0.216, 0.069, 3, 0.44),
    Tile(128, 128, 8, 8, 4, 1): Cost(0.211, 0.211, 1, 1.11),
}
_SPLIT_COST = 7.2
_PARTIAL_SUM_COST = 1e-6
_MULTIPROCESSORS = 132


@lru_cache(maxsize=4096)
def choose(matrices: int, rows: int, columns: int, quads: int) -> tuple[Tile, int]:
    """The quickest tile, and the quads in each slice of the sum. Slices give a small result enough work groups."""

    def cost(choice: tuple[Tile, int]) -> float:
        tile, length = choice
        slices = -(-quads // length)
        groups = matrices * -(-rows // tile.rows) * -(-columns // tile.columns) * slices
        each, (busy, latency, resident, setup) = -(-groups // _MULTIPROCESSORS), TILES[tile]
        split = _SPLIT_COST + _PARTIAL_SUM_COST * slices * matrices * rows * columns if slices > 1 else 0
        return each * (busy * length + setup) + -(-each // resident) * latency * length + split

    counts = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32)
    return min(((tile, slice_length(quads, count, tile.depth)) for tile in TILES for count in counts), key=cost)


def slice_length(quads: int, slices: int = 1, multiple: int = 1) -> int:
    """The quads in each of about this many equal slices."""
    slices = max(slices, -(-quads // LONGEST_SLICE))
    return max(-(-quads // (slices * multiple)), 1) * multiple
