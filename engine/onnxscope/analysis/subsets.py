"""Cuts a list down to the members that matter."""

from collections.abc import Callable, Collection, Sequence
from typing import TypeVar

Item = TypeVar("Item")


def smallest(items: Sequence[Item], holds: Callable[[Collection[Item]], bool]) -> tuple[Item, ...]:
    """A part of `items` for which `holds` is true, and would not be without any one of its members."""
    kept, size = list(items), len(items)
    while size > 1:
        size, start = -(-size // 2), 0
        while start < len(kept):
            without = kept[:start] + kept[start + size :]
            kept, start = (without, start) if holds(without) else (kept, start + size)
    return tuple(kept)
