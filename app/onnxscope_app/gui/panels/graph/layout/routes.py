"""Turns rows and columns into rectangles and curves."""

import numpy as np

from onnxscope_app.gui.arrays import Floats, Ints

GAP = 32.0
EXTRA_GAP = 56.0
"""The most that a gap grows by, so that links which cross it sideways do not lie flat."""
CLEARANCE = 12.0

_T = np.linspace(0, 1, 9)[:, None]
_BERNSTEIN = np.hstack([(1 - _T) ** 3, 3 * _T * (1 - _T) ** 2, 3 * _T**2 * (1 - _T), _T**3])


def draw(x: Floats, via: Floats, row: Ints, sizes: Floats, links: Ints) -> tuple[Floats, Floats]:
    """The boxes' rectangles and the links' routes, as `Layout` describes them."""
    source, target = links.T
    long = row[target] - row[source] > 1
    heights, sideways = np.zeros((2, row.max() + 1))
    np.maximum.at(heights, row, sizes[:, 1])
    np.maximum.at(sideways, row[source], abs(via - x[source]))
    np.maximum.at(sideways, row[target] - 1, abs(via - x[target]))
    pitch = heights + GAP + np.clip(np.round((sideways - 200) / 12), 0, EXTRA_GAP)
    top = pitch.cumsum() - pitch
    bottom = top + heights
    centres = np.column_stack([x, (top + heights / 2)[row]])
    rects = np.hstack([centres - sizes / 2, centres + sizes / 2])
    free = _free_space(rects, row)

    def end(box: Ints, towards: Floats, down: int) -> Floats:
        """From a box to the next row up or down: its port, the edge of its row, and the curve on from there."""
        width, height = sizes[box].T
        port = x[box] + np.clip((towards - x[box]) / 4, -0.36 * width, 0.36 * width)
        edge, beyond = (bottom[row[box]], top[row[box] + 1]) if down > 0 else (top[row[box]], bottom[row[box] - 1])
        middle = (edge + beyond) / 2
        xs = np.array([port, port, port, towards, towards])
        ys = np.array([centres[box, 1] + down * height / 2, edge, middle, middle, beyond])
        # With nothing in between, a link that passes by leaves through the side of its box.
        beside = long & (abs(towards - x[box]) > width / 2 + CLEARANCE)
        beside &= (free[box, 0] < towards) & (towards < free[box, 1])
        side = x[box] + np.sign(towards - x[box]) * width / 2
        level = centres[box, 1] + down * np.maximum(height / 2 - 14, 0)
        side_xs = np.array([side, side, (side + 2 * towards) / 3, towards, towards])
        side_ys = np.array([level, level, level, (2 * level + beyond) / 3, beyond])
        return np.stack([np.where(beside, side_xs, xs).T, np.where(beside, side_ys, ys).T], -1)

    arriving = end(target, np.where(long, via, x[source]), -1)[:, ::-1]
    leaving = end(source, np.where(long, via, x[target]), 1)
    # Between neighbouring rows one curve does it all.
    leaving[~long, 3:, 0] = arriving[~long, 4:, 0]
    arriving[~long, :3] = arriving[~long, 3:4]
    return rects, np.concatenate([leaving, arriving], 1)


def flatten(routes: Floats, coarseness: int = 1) -> Floats:
    """Each route as a polyline. `coarseness` is 1, 2, 4 or 8."""
    weights = _BERNSTEIN[::coarseness]
    return np.concatenate([routes[:, :1], weights @ routes[:, 1:5], weights @ routes[:, 5:9], routes[:, 9:]], 1)


def _free_space(rects: Floats, row: Ints) -> Floats:
    """How far to the left and right of each box its row is empty."""
    order = np.lexsort((rects[:, 0], row))
    same = row[order[1:]] == row[order[:-1]]
    left, right = order[:-1][same], order[1:][same]
    free = np.tile([-np.inf, np.inf], (len(rects), 1))
    free[right, 0], free[left, 1] = rects[left, 2] + CLEARANCE, rects[right, 0] - CLEARANCE
    return free
