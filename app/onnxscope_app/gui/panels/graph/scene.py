"""A diagram with its layout: what is where. Built off the GUI thread, and never changed."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from onnxscope.model import Model, Node
from onnxscope_app.gui.arrays import Flags, Floats, Ints
from onnxscope_app.gui.panels.graph import diagram
from onnxscope_app.gui.panels.graph.diagram import Box, Folding, Role
from onnxscope_app.gui.panels.graph.kinds import family
from onnxscope_app.gui.panels.graph.layout import lay_out

CARD = 212.0, 50.0
SMALL_CARD = 136.0, 42.0
"""For shape arithmetic."""
PILL_HEIGHT = 28.0

Area = tuple[float, float, float, float]
"""Left, top, right and bottom."""


@dataclass(frozen=True, eq=False)
class PlacedGraph:
    boxes: list[Box]
    rects: Floats
    links: Ints
    """The true source and the target of each link, even if it is drawn from a stub."""
    routes: Floats
    route_bounds: Floats
    stubs: Ints
    """The links of the stubs, which are the last boxes."""
    home: Ints
    drawn: Flags
    """By node id: its home stands for it, and does not merely hide it."""
    families: Ints
    """Each box's place in `kinds.COLOURS`, or -1 if it holds no node."""
    bounds: Area
    start: int
    """The head of the trunk."""
    final: Node | None
    """The node that runs last."""

    def boxes_in(self, area: Area) -> Ints:
        return _overlapping(self.rects, area)

    def links_in(self, area: Area) -> Ints:
        return _overlapping(self.route_bounds, area)

    def box_at(self, x: float, y: float, slack: float = 0.0) -> int | None:
        near = self.boxes_in((x - slack, y - slack, x + slack, y + slack))
        return int(near[abs(self.centres(near) - (x, y)).sum(1).argmin()]) if near.size else None

    def nearest(self, x: float, y: float) -> int | None:
        """Of the boxes that hold nodes."""
        candidates = np.flatnonzero(self.families >= 0)
        return int(candidates[abs(self.centres(candidates) - (x, y)).sum(1).argmin()]) if candidates.size else None

    def centres(self, boxes: Ints | int) -> Floats:
        return np.asarray(self.rects[boxes, :2] + self.rects[boxes, 2:]) / 2

    def sources(self, box: int) -> Ints:
        return self.links[:, 0].compress(self.links[:, 1] == box)

    def targets(self, box: int) -> Ints:
        return self.links[:, 1].compress(self.links[:, 0] == box)

    def origin(self, box: int) -> int:
        """The box that a stub stands for; any other box stands for itself."""
        stub = box - len(self.boxes) + len(self.stubs)
        return int(self.links[self.stubs[stub], 0]) if stub >= 0 else box

    def node_of(self, box: int) -> Node | None:
        """The node that gives a box's result. An input leads to a node that reads it, and an output to its maker."""
        if self.boxes[box].nodes:
            return self.boxes[box].nodes[-1]
        beside = [*self.targets(box), *self.sources(box)]
        return next((self.boxes[other].nodes[-1] for other in beside if self.boxes[other].nodes), None)

    def neighbour(self, box: int, dx: int, dy: int) -> int | None:
        """Where an arrow key leads: up and down along links, left and right to the nearest node on that side."""
        candidates = np.flatnonzero(self.families >= 0) if dx else self.targets(box) if dy > 0 else self.sources(box)
        offsets = self.centres(candidates) - self.centres(box)
        usable = (self.families[candidates] >= 0) & (offsets[:, 0] * dx > 0 if dx else True)
        distances = abs(offsets[usable]) @ ((1, 4) if dx else (4, 1))
        return int(candidates[usable][distances.argmin()]) if distances.size else None


def compose(model: Model, folding: Folding) -> PlacedGraph:
    drawing = diagram.build(model, folding)
    minor = np.array([box.role is Role.NODE and box.nodes[0].static for box in drawing.boxes], bool)
    sizes = np.where(minor[:, None], SMALL_CARD, CARD)
    for index, box in enumerate(drawing.boxes):
        if not box.nodes:
            sizes[index] = np.clip(8 * len(box.title) + 40, 80, CARD[0]), PILL_HEIGHT
    layout = lay_out(sizes, drawing.links, minor)
    boxes = drawing.boxes + [Box(Role.STUB, drawing.tensors[link]) for link in layout.stubs]
    drawn = np.zeros(len(drawing.home), bool)
    drawn[[node.id for box in boxes for node in box.nodes]] = True
    route_bounds = np.hstack([layout.routes.min(1), layout.routes.max(1)])
    everything = np.vstack([layout.rects, route_bounds])
    (left, top), (right, bottom) = everything[:, :2].min(0).tolist(), everything[:, 2:].max(0).tolist()
    return PlacedGraph(
        boxes,
        np.asfortranarray(layout.rects),  # Culling reads one side of all rectangles at a time.
        drawing.links,
        np.ascontiguousarray(layout.routes),  # or `take` would copy all of them first
        np.asfortranarray(route_bounds),
        layout.stubs,
        drawing.home,
        drawn,
        np.array([family(box.nodes) for box in boxes], np.intp),
        (left, top, right, bottom),
        layout.trunk[0],
        model.graph.nodes[-1] if model.graph.nodes else None,
    )


def _overlapping(rects: Floats, area: Area) -> Ints:
    left, top, right, bottom = area
    return np.flatnonzero(
        (rects[:, 3] >= top) & (rects[:, 1] <= bottom) & (rects[:, 2] >= left) & (rects[:, 0] <= right)
    )
