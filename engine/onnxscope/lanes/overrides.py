"""Nodes that the user has told a lane to run in another way. The model's file is never changed."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from onnx import AttributeProto

from onnxscope.backends import Backend
from onnxscope.backends.protocol import Result
from onnxscope.model import Node
from onnxscope.model.reader import with_attributes
from onnxscope.tensors import Value, to_host

if TYPE_CHECKING:
    from onnxscope.lanes.lane import Lane


@dataclass(frozen=True, eq=False)
class Override:
    lane: str
    name: str
    """Of the node, or of the scope that the nodes are in."""
    nodes: frozenset[Node]
    description: str
    """Such as `in fp32`."""
    owner: Lane | None = None
    """Whose backend and weights run them."""
    wide: bool = False
    """The lane's other nodes round what they read of these, as the Casts of a mixed-precision model do."""
    attributes: Mapping[str, AttributeProto | None] = field(default_factory=dict)
    """None takes one away."""
    shaders: Mapping[str, str] = field(default_factory=dict)
    """The user's GLSL for each of the engine's own."""

    def __str__(self) -> str:
        return f"In lane {self.lane.upper()}, {self.name} runs {self.description}."


class Way(NamedTuple):
    """What the overrides of one node come to."""

    node: Node
    owner: Lane | None = None
    wide: bool = False
    shaders: Mapping[str, str] = {}


def ways(overrides: Iterable[Override]) -> dict[Node, Way]:
    """Oldest first. A node that is handed to another lane runs as it does there, overrides and all."""
    found: dict[Node, Way] = {}
    for override in overrides:
        for node in override.nodes:
            way = found.get(node) or Way(node)
            if override.wide:
                way = way._replace(owner=override.owner, wide=True)
            elif override.owner:
                way = override.owner.ways.get(node) or Way(node)
                way = way._replace(owner=way.owner or override.owner, wide=False)
            if override.attributes:
                way = way._replace(node=with_attributes(way.node, override.attributes))
            found[node] = way._replace(shaders=override.shaders or way.shaders)
    return found


@dataclass(frozen=True)
class Altered:
    """Runs a node on a backend, with some inputs rounded as it rounds its own, and with the user's shaders."""

    backend: Backend
    rounded: Sequence[int] = ()
    shaders: Mapping[str, str] = field(default_factory=dict)

    def run(self, node: Node, inputs: Sequence[Value]) -> Result:
        values = list(inputs)
        for position in self.rounded:
            if isinstance(array := to_host(values[position]), np.ndarray):
                values[position] = self.backend.hold(array)
        with self._rewriting():
            return self.backend.run(node, values)

    def _rewriting(self) -> AbstractContextManager[None]:
        if not self.shaders:
            return nullcontext()
        from onnxscope.backends.gpu.context import current_device

        return current_device().rewriting(self.shaders)
