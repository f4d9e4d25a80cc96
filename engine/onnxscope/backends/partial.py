"""A lane B that has only some of model A's tensors: another model, a dump, or a fused run.

Such a lane is still walked through model A's nodes. What it lacks is borrowed: computed by A's own node from B's
values, and never shown as B's. So every stretch between matched tensors has B's inputs on hand, and repairing the last
node of a stretch repairs all of it.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from onnxscope.backends.cpu.backend import CpuBackend
from onnxscope.backends.protocol import Execution, Placement, Result
from onnxscope.model import Model, Node
from onnxscope.tensors import Array, Precision, Value


@dataclass(frozen=True)
class Coverage:
    tensors: frozenset[str]
    """The tensors of A's main graph that B has."""
    nodes: frozenset[Node]
    """The nodes that make any of them."""
    reruns: bool
    """B can run again on other inputs. If not, it cannot be edited and its blame cannot be confirmed."""
    context: Mapping[Node, tuple[str, ...]] = field(default_factory=dict)
    """The tensors that B's stretch for a node reads beyond the node's own inputs. `run` is given them after those."""
    precisions: Mapping[Node, Precision] = field(default_factory=dict)
    notes: tuple[str, ...] = ()


class PartialBackend(ABC):
    name: str
    description: str
    precision = Precision.FP32
    placement = Placement.SUPPLIED

    def __init__(self, model: Model, coverage: Coverage) -> None:
        self.model = model
        self.coverage = coverage
        self._cpu = CpuBackend()

    def hold(self, array: Array, *, constant: bool = False) -> Value:
        return array

    def run(self, node: Node, inputs: Sequence[Value]) -> Result:
        if node.is_constant:
            return [self.hold(node.attributes["value"], constant=True)], Execution(self.placement)
        return self.supply(node, inputs) if node in self.coverage.nodes else self.borrow(node, inputs)

    @abstractmethod
    def supply(self, node: Node, inputs: Sequence[Value]) -> Result:
        """The outputs of a covered node, in A's types."""

    def borrow(self, node: Node, inputs: Sequence[Value]) -> Result:
        return self._cpu.run(node, inputs[: len(node.inputs)])

    def wake(self) -> None:
        self._cpu.wake()

    def close(self) -> None:
        self._cpu.close()
