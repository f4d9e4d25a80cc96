"""A lane that has only some of model A's tensors: another model, a dump, or a fused run.

Such a lane is still walked through model A's nodes. What it lacks is borrowed: computed on the CPU, by A's own node,
from the lane's values. So every stretch between matched tensors has its inputs on hand, and repairing the last node of
a stretch repairs all of it. What lane B borrows is never shown as B's.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np
from msgspec import structs

from onnxscope import text
from onnxscope.backends.cpu.backend import CpuBackend
from onnxscope.backends.protocol import Execution, Placement, Result
from onnxscope.errors import InputError
from onnxscope.inputs import Feeds
from onnxscope.inputs.feeds import convert
from onnxscope.model import Model, Node
from onnxscope.tensors import Array, Precision, Value, is_float

if TYPE_CHECKING:
    from onnxscope.lanes.lane import Lane

LARGE = 1 << 16
"""From this many elements on, what is made from weights alone is not copied for each node that reads it."""


@dataclass(frozen=True)
class Matching:
    tensors: frozenset[str]
    """The tensors of A's main graph that B has."""
    nodes: frozenset[Node]
    """The nodes that make any of them."""
    context: Mapping[Node, tuple[str, ...]] = field(default_factory=dict)
    """The tensors that B's stretch for a node reads beyond the node's own inputs. `run` is given them after those."""
    precisions: Mapping[Node, Precision] = field(default_factory=dict)
    remarks: tuple[str, ...] = ()
    passed: Mapping[str, Value] = field(default_factory=dict)
    """The lane's own values for those of A's outputs that no node computes: an input, a weight or a constant."""
    gaps: tuple[str, ...] = ()
    """What is wrong with it that no tensor shows, and so keeps it from a match."""
    outputs: Collection[str] | None = None
    """Those of A's outputs that a second model gives out. It may have others only inside."""
    changes: dict[str, dict[str, None]] = field(default_factory=dict)
    """Each kind of cast or substitution that was made before a comparison, with its tensors. It grows as they run."""

    def operands(self, node: Node) -> tuple[str, ...]:
        """The names of all that a task of the node is given: its inputs, and then its context."""
        return (*node.inputs, *self.context[node])

    def changed(self, how: str, tensor: str) -> None:
        self.changes.setdefault(how, {})[tensor] = None

    @property
    def notes(self) -> list[str]:
        return [*self.remarks, *(f"{how}: {text.some(tensors)}." for how, tensors in self.changes.items())]


class PartialBackend(ABC):
    description: str
    precision = Precision.FP32
    placement = Placement.SUPPLIED
    inner: "Lane | None" = None
    """What runs a second model."""

    def __init__(self, model: Model, matching: Matching) -> None:
        self.model = model
        self.matching = matching
        self._cpu = CpuBackend()

    def hold(self, array: Array, *, constant: bool = False) -> Value:
        return array

    def stored(self, name: str, array: Array) -> Value:
        """What the lane would hold if it had computed this."""
        return array

    def passed(self, fed: Callable[[str], Value]) -> Mapping[str, Value]:
        """`matching.passed`, for a later frame with these inputs."""
        return self.matching.passed

    def run(self, node: Node, inputs: Sequence[Value]) -> Result:
        if node.is_constant:
            return [self.hold(node.attributes["value"], constant=True)], Execution(self.placement)
        return self.supply(node, inputs) if node in self.matching.nodes else self.borrow(node, inputs)

    @abstractmethod
    def supply(self, node: Node, inputs: Sequence[Value]) -> Result:
        """The outputs of a covered node, in A's types."""

    def borrow(self, node: Node, inputs: Sequence[Value]) -> Result:
        outputs, execution = self._cpu.run(node, inputs[: len(node.inputs)])
        return outputs, structs.replace(
            execution, reason="this lane lacks it, so the CPU computed it from the lane's tensors"
        )

    def wake(self) -> None:
        self._cpu.wake()

    def close(self) -> None:
        self._cpu.close()


def twin_feeds(model: Model, twin: Model, feeds: Feeds) -> tuple[dict[str, str], Feeds]:
    """Which input of A is which of B, and A's feeds in B's names and types."""
    signatures = {s.name: s for s in twin.graph.inputs if s.name not in twin.graph.weights or s.name in feeds.values}
    pairs = pair_by_name_or_position(
        [s.name for s in model.graph.inputs if s.name in feeds.values], list(signatures), "inputs"
    )
    if missing := signatures.keys() - pairs.values():
        raise InputError(f"Model B ({twin.name}) needs the input {min(missing)!r}, which model A does not have.")
    values = {}
    for mine, theirs in pairs.items():
        value, signature = feeds.values[mine], signatures[theirs]
        if isinstance(value, np.ndarray) and signature.dtype is not None and is_float(signature.dtype):
            with np.errstate(all="ignore"):  # An input that overflows is a finding, not bad input.
                value = value.astype(signature.dtype)
        try:
            values[theirs] = convert(signature, value)
        except InputError as error:
            raise InputError(f"Model B ({twin.name}) cannot take model A's input: {error}") from error
    return pairs, replace(feeds, values=values)


def pair_by_name_or_position(mine: Sequence[str], theirs: Sequence[str], what: str) -> dict[str, str]:
    """For the inputs or the outputs of two models."""
    pairs = {name: name for name in mine if name in theirs}
    left, right = ([name for name in names if name not in pairs] for names in (mine, theirs))
    if left and right and len(left) != len(right):
        raise InputError(f"The models' {what} do not correspond: {', '.join(mine)} against {', '.join(theirs)}.")
    return pairs | dict(zip(left, right, strict=False))
