"""The arithmetic and the memory traffic that a step needs, from the shapes it ran with."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from onnxscope.debugger import StepRecord
from onnxscope.lanes.flow import Stack
from onnxscope.model import Model, Node, Signature
from onnxscope.model.graph import SHAPE_OPS
from onnxscope.operators.flops import Sizes, Unknown
from onnxscope.operators.table import Trait, operator
from onnxscope.tensors import Array, Shape, Summary

Known = Summary | Signature | Array


@dataclass(frozen=True, slots=True)
class Cost:
    """None where the operator has no formula, or a shape is not known."""

    flops: int | None
    """A multiply-add counts as two, and any function of one element as one."""
    bytes: int | None
    """Each input read once and each result written once."""


class Costs:
    """Give it every record, in order: a step's inputs are known from the steps that made them."""

    def __init__(self, model: Model, inputs: Mapping[str, Known] | None = None) -> None:
        """`inputs` settles the shapes that the model leaves open."""
        graph = model.graph
        declared = {value.name: value for value in graph.inputs}
        self._main: dict[str, Known | None] = {**declared, **graph.weights, **(inputs or {})}
        self._bodies: dict[tuple[Node, str], dict[str, Known | None]] = {}

    def of(self, record: StepRecord) -> Cost:
        node, lane = record.node, record.a or record.b
        if lane is None:
            return Cost(None, None)
        inputs = [self._find(name, record.stack) for name in node.inputs]
        self._scope(record.stack).update(zip(node.outputs, lane.outputs, strict=True))
        if node.bodies or node.is_constant:  # The steps of a body count for themselves.
            return Cost(0, 0)
        written = [size_of(output) for output in lane.outputs if output]
        read = [size_of(value) for name, value in zip(node.inputs, inputs, strict=True) if name]
        if Trait.PARTIAL in operator(node.kind).traits:
            read[:1] = written[:1]
        elif node.kind in SHAPE_OPS:
            read = []
        sizes = read + written
        return Cost(
            _flops(node, [_shape(value) for value in inputs], next(map(_shape, filter(None, lane.outputs)), None)),
            None if None in sizes else sum(filter(None, sizes)),
        )

    def _find(self, name: str, stack: Stack) -> Known | None:
        scope = self._scope(stack)
        return scope.get(name) if name in scope or not stack else self._find(name, stack[:-1])

    def _scope(self, stack: Stack) -> dict[str, Known | None]:
        if not stack:
            return self._main
        owner, label = stack[-1].node, stack[-1].body
        if (owner, label) not in self._bodies:
            body = owner.bodies[label]
            self._bodies[owner, label] = {**{value.name: value for value in body.inputs}, **body.weights}
        scope = self._bodies[owner, label]
        if label == "function":
            arguments = (self._find(name, stack[:-1]) for name in owner.inputs if name)
            scope.update(zip((value.name for value in owner.bodies[label].inputs), arguments, strict=False))
        return scope


def size_of(value: Known | None) -> int | None:
    """In bytes."""
    shape = _shape(value)
    return None if value is None or value.dtype is None or shape is None else math.prod(shape) * value.dtype.itemsize


def _shape(value: Known | None) -> Shape | None:
    if value is None or value.shape is None:
        return None
    dims = tuple(dim for dim in value.shape if isinstance(dim, int))
    return dims if len(dims) == len(value.shape) else None


def _flops(node: Node, inputs: Sequence[Shape | None], result: Shape | None) -> int | None:
    formula = operator(node.kind).flops
    try:
        return None if formula is None or result is None else formula(Sizes(node, inputs, math.prod(result)))
    except Unknown:
        return None
