"""Everything that decides how the graph looks, shared by the canvas, the minimap and an export."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from PySide6.QtGui import QImage

from onnxscope import text
from onnxscope.analysis.trace.follow import Path
from onnxscope.model import Node, Signature
from onnxscope.model.origins import origin
from onnxscope.tensors import Array
from onnxscope_app.gui.arrays import Flags, Ints
from onnxscope_app.gui.panels.graph import captions
from onnxscope_app.gui.panels.graph.colouring import MODES, Colouring
from onnxscope_app.gui.panels.graph.diagram import Role
from onnxscope_app.gui.panels.graph.progress import Progress
from onnxscope_app.gui.panels.graph.scene import PlacedGraph
from onnxscope_app.gui.session.step_log import describe, tested
from onnxscope_resources.theme import Theme


@dataclass(frozen=True, eq=False)
class Picture:
    scene: PlacedGraph
    progress: Progress
    theme: Theme
    mode: str
    selection: Node | None = None
    breakpoints: frozenset[int] = frozenset()
    signatures: Mapping[str, Signature] = field(default_factory=dict)
    inputs: Mapping[str, Array] = field(default_factory=dict)
    thumbnails: Mapping[int, QImage] = field(default_factory=dict)
    running: bool = False
    path: Path | None = None
    overridden: Sequence[int] = ()
    """The ids of the nodes that run in another way, whether or not they have yet."""
    _words: dict[int, tuple[str, str]] = field(default_factory=dict, init=False)

    @cached_property
    def colouring(self) -> Colouring:
        return MODES[self.mode](self.scene, self.progress, self.theme)

    @property
    def selected(self) -> int | None:
        return int(self.scene.home[self.selection.id]) if self.selection else None

    @property
    def cursor(self) -> int | None:
        current = self.progress.current
        return int(self.scene.home[current.node.id]) if current else None

    @cached_property
    def lit(self) -> Flags:
        """Boxes in full colour: all of them until the model runs, and then those that have run."""
        return self.progress.executed | (not self.progress.started)

    @cached_property
    def lit_shades(self) -> Ints:
        """The colouring's, and -1 for a box that is not lit."""
        return np.where(self.lit, self.colouring.shades, -1)

    @cached_property
    def attached(self) -> Flags:
        """The links of the selected box."""
        sources, targets = self.scene.links.T
        selected = -1 if self.selected is None else self.selected
        return np.asarray((sources == selected) | (targets == selected))

    @cached_property
    def trail(self) -> list[int]:
        """The boxes of the path, from its start backwards."""
        return self.scene.home[[hop.record.node.id for hop in self.path.hops]].tolist() if self.path else []

    @cached_property
    def on_trail(self) -> Flags:
        return self._flags(self.trail)

    @cached_property
    def trail_links(self) -> Flags:
        count, trail = len(self.scene.boxes), np.array(self.trail, np.intp)
        return np.isin(self.scene.links @ (count, 1), trail[1:] * count + trail[:-1])

    @cached_property
    def edited(self) -> Flags:
        return self.progress.edited | self._flags(self.scene.home[list(self.overridden)].tolist())

    @cached_property
    def stops(self) -> Flags:
        """Boxes with a breakpoint."""
        return self._flags(self.scene.home[list(self.breakpoints)].tolist())

    @cached_property
    def producers(self) -> Flags:
        return self._flags([] if self.selected is None else self.scene.sources(self.selected).tolist())

    @cached_property
    def consumers(self) -> Flags:
        return self._flags([] if self.selected is None else self.scene.targets(self.selected).tolist())

    def words(self, index: int) -> tuple[str, str]:
        """A box's second line, and the shape to write on its outgoing edge."""
        if index not in self._words:
            box = self.scene.boxes[index]
            self._words[index] = captions.detail(box) if box.nodes else "", self._shape(index)
        return self._words[index]

    def describe(self, index: int) -> str:
        """For a tooltip."""
        box = self.scene.boxes[index]
        if box.role is Role.STUB:
            return f"{box.title}\nComes from far above. Click to go there."
        if box.signature:
            return f"{box.body or 'Model'} {box.role.name.lower()} {box.title}\n{box.signature}"
        lines = [box.title if box.role is Role.SCOPE else str(box.nodes[0]), self.words(index)[0]]
        if box.role is Role.SCOPE or box.nodes[0].bodies:
            lines.append("Double-click to open or close it.")
        if box.role is Role.NODE and (record := self.progress.last(box.nodes[0])):
            lines += describe(record)
        if box.role is Role.NODE:
            change = self.progress.changes.get(box.nodes[0])
            lines += [str(origin(box.nodes[0]) or ""), change.words if change else ""]
        others = {step.node: step.local for step in self.progress.suspects(index) if (step.node,) != box.nodes}
        lines += [f"Suspect: {node}, {error}" for node, error in list(others.items())[:5]]
        return "\n".join(filter(None, lines))

    def _shape(self, index: int) -> str:
        box = self.scene.boxes[index]
        if box.role is Role.INPUT:
            if not box.body and box.title in self.inputs:
                return text.shape(self.inputs[box.title].shape)
            signatures = [box.signature]
        elif not box.nodes:
            return ""
        elif (record := self.progress.last(box.nodes[-1])) and (lane := tested(record)):
            outputs = filter(None, lane.outputs)
            return _joined([made.description if made.shape is None else text.shape(made.shape) for made in outputs])
        else:
            signatures = [] if box.body else [self.signatures.get(name) for name in box.nodes[-1].outputs]
        shapes = [value.shape for value in signatures if value and value.shape is not None]
        return _joined([text.shape(map(captions.dimension, dims)) for dims in shapes])

    def _flags(self, boxes: list[int]) -> Flags:
        flags = np.zeros(len(self.scene.boxes), bool)
        flags[boxes] = True
        return flags


def _joined(shapes: list[str]) -> str:
    return ", ".join(dict.fromkeys(shapes))
