"""Cuts a graph into paths, the longest first."""

import numpy as np

from onnxscope_app.gui.arrays import Flags, Ints


class Neighbours:
    """For each vertex, the far ends of its links. Two flat lists, as a list for each would keep the collector busy."""

    def __init__(self, near: Ints, far: Ints, count: int) -> None:
        self._far: list[int] = far[np.argsort(near, kind="stable")].tolist()
        self._starts: list[int] = [0, *np.bincount(near, minlength=count).cumsum().tolist()]

    def __getitem__(self, vertex: int) -> list[int]:
        return self._far[self._starts[vertex] : self._starts[vertex + 1]]


def both_ways(links: Ints, count: int) -> tuple[Neighbours, Neighbours]:
    """Each vertex's sources, and its targets."""
    return Neighbours(links[:, 1], links[:, 0], count), Neighbours(links[:, 0], links[:, 1], count)


def depths(before: Neighbours, order: range) -> list[int]:
    """The number of links on the longest way to each vertex."""
    depth = [0] * len(order)
    for vertex in order:
        if earlier := before[vertex]:
            depth[vertex] = max(map(depth.__getitem__, earlier)) + 1
    return depth


class Paths:
    """No path mixes minor and major vertices, or the trunk would make a detour through every shape computation."""

    def __init__(self, links: Ints, minor: Flags) -> None:
        self._minor = minor
        count = len(minor)
        above, below = self._alike(links)
        self._up, self._down = depths(above, range(count)), depths(below, range(count)[::-1])
        self._seeds: list[int] = np.lexsort((-np.add(self._up, self._down), minor)).tolist()
        self._taken = [False] * count
        self.trunk = self._grow(self._seeds[0], above, below)

    def follows(self, links: Ints) -> Flags:
        """Which links are part of the trunk."""
        following = np.full(len(self._minor), -1)
        following[self.trunk[:-1]] = self.trunk[1:]
        return np.asarray(following[links[:, 0]] == links[:, 1])

    def cover(self, links: Ints, count: int) -> list[list[int]]:
        """The trunk, and paths along `links` through all other vertices. Those added since stand alone."""
        above, below = self._alike(links)
        others = [self._grow(seed, above, below) for seed in self._seeds if not self._taken[seed]]
        return [self.trunk, *others, *([vertex] for vertex in range(len(self._minor), count))]

    def _alike(self, links: Ints) -> tuple[Neighbours, Neighbours]:
        return both_ways(links[self._minor[links[:, 0]] == self._minor[links[:, 1]]], len(self._minor))

    def _grow(self, seed: int, above: Neighbours, below: Neighbours) -> list[int]:
        taken, path = self._taken, [seed]
        taken[seed] = True
        for neighbours, depth in ((above, self._up), (below, self._down)):
            path.reverse()
            while free := [vertex for vertex in neighbours[path[-1]] if not taken[vertex]]:
                path.append(max(free, key=depth.__getitem__))
                taken[path[-1]] = True
        return path
