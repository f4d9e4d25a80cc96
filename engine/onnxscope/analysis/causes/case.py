"""The evidence on one step: three results on the same activations.

They are of A's node with A's weights, of A's node with B's weights, and of B's node. If the last two disagree the
kernel is at fault; if the first two do, a weight; and otherwise only the rounding of the result is left.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from onnxscope.analysis import operands
from onnxscope.analysis.verdict.judge import judged_locally
from onnxscope.debugger import LaneName, Stepper, StepRecord
from onnxscope.lanes.flow import Task
from onnxscope.lanes.twin.backend import TwinBackend
from onnxscope.model import Graph, Node
from onnxscope.tensors import Array, Difference, Precision, Value, difference, to_host


class Words(NamedTuple):
    cause: str
    """Less the node's name."""
    remedy: str = ""
    wrong: LaneName | None = None


@dataclass(frozen=True)
class Case:
    stepper: Stepper
    record: StepRecord
    a: Task
    b: Task
    a_inputs: list[Any]
    b_inputs: list[Any]
    """Both with what else a second model reads for the node."""
    output: int
    """The position of the result that is furthest off."""
    expected: Any
    actual: Any
    reweighted: Any
    gap: Difference
    effect: Difference | None = None
    """On the model's outputs, if that is known."""

    @staticmethod
    def of(stepper: Stepper, record: StepRecord, a: Task, b: Task, effect: Difference | None = None) -> "Case":
        """Raises NodeError if either node fails."""
        assert b.call
        for_a, for_b = stepper.measurer.local_inputs(a, b)
        expected, actual = to_host(list(stepper.measurer.expected(a, for_a))), to_host(list(b.call.run(for_b)[0]))
        call, weights = (b.call, for_a) if only_a_rounds(stepper) else (a.call, for_b)
        reweighted = to_host(list(call.run(weights)[0])) if call else expected
        for_a, for_b = to_host(for_a), to_host(for_b)
        gaps = judged_locally(record, for_a, expected, actual)
        at = max(range(len(gaps)), key=lambda i: (not gaps[i].within(record.tolerance), gaps[i].severity))
        return Case(stepper, record, a, b, for_a, for_b, at, expected[at], actual[at], reweighted[at], gaps[at], effect)

    @property
    def node(self) -> Node:
        return self.record.node

    @property
    def twin(self) -> tuple[TwinBackend, Graph] | None:
        """Where lane B is a second model: its backend, and the stretch that it runs for the node."""
        backend = self.stepper.lanes["b"].backend
        if isinstance(backend, TwinBackend) and (stretch := backend.stretch(self.node)):
            return backend, stretch
        return None

    @property
    def index(self) -> operands.Index:
        return operands.locate(self.expected, self.gap.worst_at)

    @property
    def constants(self) -> list[int]:
        """The positions of the inputs that are weights or constants."""
        return [
            i for i, slot in enumerate(self.a.inputs[: len(self.node.inputs)]) if slot and slot.constant is not None
        ]

    @property
    def half(self) -> bool:
        return Precision.FP16 in (self.record.precision, self.stepper.precision) and not self.node.sizing

    def differ(self, x: Array, y: Array) -> bool:
        """Two of its results, by enough to account for its error, and where that is if it is in a part."""
        gap, tolerance = self.gap, self.record.tolerance
        if gap.part and gap.hides_a_part and x.shape == y.shape:
            x, y = (each.take(gap.part.indices, gap.part.axis) for each in (x, y))
        return not difference(x, y).within(min(tolerance, gap.error / 2) if gap.within(tolerance) else tolerance)

    def rounding_second(self) -> "Case":
        """The sentences on rounding take A to be the precise lane."""
        if not only_a_rounds(self.stepper):
            return self
        return replace(self, a_inputs=self.b_inputs, b_inputs=self.a_inputs, expected=self.actual, actual=self.expected)

    def computation(self, inputs: Sequence[Value], index: operands.Index | None = None) -> str:
        return operands.formula(self.node, inputs[: len(self.node.inputs)], self.expected, index or self.index)

    def values(self, index: operands.Index | None = None) -> tuple[str, str]:
        """A's and B's, with as many digits as it takes to tell them apart."""
        for digits in (None, 7, 9):
            a, b = (operands.element(array, index or self.index, digits) for array in (self.expected, self.actual))
            if a != b:
                break
        return a, b

    def hidden(self) -> list[Node]:
        return unmatched_before(self.stepper, self.node)


def unmatched_before(stepper: Stepper, last: Node) -> list[Node]:
    """The nodes before `last` whose results a lane lacks, and which are judged with it."""
    graph, nodes = stepper.model.graph, [last]
    for node in nodes:  # It grows as it is read.
        for source in filter(None, map(graph.producers.get, node.reads)):
            if not (source.static or source in nodes or all(lane.covers(source) for lane in stepper.lanes.values())):
                nodes.append(source)
    return nodes[1:]


def only_a_rounds(stepper: Stepper) -> bool:
    a, b = stepper.lanes["a"], stepper.lanes["b"]
    return not b.matching and (a.backend.precision, b.backend.precision) == (Precision.FP16, Precision.FP32)
