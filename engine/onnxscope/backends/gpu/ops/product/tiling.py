"""How a product is shared out among a hardware GPU's work groups."""

from dataclasses import dataclass
from functools import lru_cache

LONGEST_SLICE = 1024
"""Quads that one accumulator may add. Longer sums are split: they would lose accuracy, and overrun the loop budget."""

_GROUPS_WANTED = 256


@dataclass(frozen=True)
class Tile:
    rows: int
    columns: int
    own_rows: int
    own_columns: int
    depth: int
    stages: int

    @property
    def invocations(self) -> int:
        return (self.rows // self.own_rows) * (self.columns // self.own_columns)

    def count(self, rows: int, columns: int) -> int:
        return -(-rows // self.rows) * -(-columns // self.columns)


TILES = (Tile(128, 128, 8, 8, 2, 2), Tile(64, 64, 4, 4, 4, 2))


@lru_cache(maxsize=4096)
def choose(matrices: int, rows: int, columns: int, quads: int) -> tuple[Tile, int]:
    """The tile, and the quads in each slice of the sum."""
    tile = next((tile for tile in TILES if matrices * tile.count(rows, columns) >= _GROUPS_WANTED), TILES[-1])
    slices = max(min(_GROUPS_WANTED // (matrices * tile.count(rows, columns)), quads // 16), 1)
    return tile, slice_length(quads, slices, tile.depth)


def slice_length(quads: int, slices: int = 1, multiple: int = 1) -> int:
    """The quads in each of about this many equal slices."""
    slices = max(slices, -(-quads // LONGEST_SLICE))
    return max(-(-quads // (slices * multiple)), 1) * multiple
