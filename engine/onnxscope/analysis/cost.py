"""The arithmetic and the memory traffic that a step needs, from the shapes it ran with."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

from onnxscope.debugger import StepRecord
from onnxscope.lanes.flow import Frames
from onnxscope.model import Model, Node, Signature
from onnxscope.tensors import Array, Summary

Shape = tuple[int, ...]
Shapes = Sequence[Shape | None]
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
        inputs = [self._find(name, record.frames) for name in node.inputs]
        self._scope(record.frames).update(zip(node.outputs, lane.outputs, strict=True))
        if node.bodies or node.is_constant:  # The steps of a body count for themselves.
            return Cost(0, 0)
        written = [size_of(output) for output in lane.outputs if output]
        read = [size_of(value) for name, value in zip(node.inputs, inputs, strict=True) if name]
        if _PARTIAL_READERS.fullmatch(node.kind):
            read[:1] = written[:1]
        elif node.kind in ("Shape", "Size"):
            read = []
        sizes = read + written
        return Cost(
            _flops(node, [_shape(value) for value in inputs], next(map(_shape, filter(None, lane.outputs)), None)),
            None if None in sizes else sum(filter(None, sizes)),
        )

    def _find(self, name: str, frames: Frames) -> Known | None:
        scope = self._scope(frames)
        return scope.get(name) if name in scope or not frames else self._find(name, frames[:-1])

    def _scope(self, frames: Frames) -> dict[str, Known | None]:
        if not frames:
            return self._main
        owner, label = frames[-1].node, frames[-1].body
        if (owner, label) not in self._bodies:
            body = owner.bodies[label]
            self._bodies[owner, label] = {**{value.name: value for value in body.inputs}, **body.weights}
        scope = self._bodies[owner, label]
        if label == "function":
            arguments = (self._find(name, frames[:-1]) for name in owner.inputs if name)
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


class _Unknown(Exception):
    """A formula needs a shape that is not known."""


@dataclass(frozen=True)
class _Step:
    node: Node
    inputs: Shapes
    results: int
    """Elements of the first output."""

    def shape(self, position: int) -> Shape:
        if position >= len(self.inputs) or (shape := self.inputs[position]) is None:
            raise _Unknown
        return shape

    def elements(self, position: int) -> int:
        return math.prod(self.shape(position))

    def bias(self, position: int) -> int:
        return self.results * any(self.node.inputs[position : position + 1])


def _flops(node: Node, inputs: Shapes, result: Shape | None) -> int | None:
    formula = _formula(node.kind)
    try:
        return None if formula is None or result is None else formula(_Step(node, inputs, math.prod(result)))
    except _Unknown:
        return None


def _convolution(step: _Step, weights: int, bias: int) -> int:
    return 2 * step.results * math.prod(step.shape(weights)[1:]) + step.bias(bias)


def _product(step: _Step, right: int) -> int:
    depth = step.shape(0)[-1] if step.inputs[right] is None else step.shape(right)[-2:][0]
    return 2 * step.results * depth


def _recurrence(step: _Step) -> int:
    """Every weight is used once for each time step of each sequence."""
    return 2 * math.prod(step.shape(0)[:2]) * (step.elements(1) + step.elements(2))


_PARTIAL_READERS = re.compile("Gather.*|Slice")
"""They read only as much of their data as they write."""

_FORMULAS: dict[str, Callable[[_Step], int]] = {
    "Conv": lambda step: _convolution(step, 1, 2),
    "ConvInteger": lambda step: _convolution(step, 1, 4),
    "QLinearConv": lambda step: _convolution(step, 3, 8),
    "ConvTranspose": lambda step: 2 * step.elements(0) * math.prod(step.shape(1)[1:]) + step.bias(2),
    "MatMul|MatMulInteger": lambda step: _product(step, 1),
    "QLinearMatMul": lambda step: _product(step, 3),
    "Gemm": lambda step: 2 * step.results * step.shape(1)[bool(step.node.attributes.get("transB"))] + step.bias(2),
    "LSTM|GRU|RNN": _recurrence,
    "(Max|Average|Lp)Pool": lambda step: step.results * math.prod(step.node.attributes["kernel_shape"]),
    "Reduce.*|Global.*Pool|ArgM..|CumSum": lambda step: step.elements(0),
    "Sum|Mean|Min|Max": lambda step: step.results * (len(step.inputs) - 1),
    "BatchNormalization|(Deq|Q)uantizeLinear": lambda step: 2 * step.results,
    "(Log)?Softmax": lambda step: 5 * step.results,
    "(Layer|Instance|Group)Normalization": lambda step: 7 * step.results,
    "Add|Sub|Mul|Div|Mod|Pow|Sqrt|Exp|Log|Neg|Abs|Sign|Reciprocal|Floor|Ceil|Round|Erf|Clip|Mish|Softplus|Softsign"
    "|(?i:a?(sin|cos|tan)h?)|.*[Ee]lu|.*Sigmoid|.*Swish|Equal|Less.*|Greater.*": lambda step: step.results,
    "Reshape|Flatten|Squeeze|Unsqueeze|Transpose|Concat|Split|Slice|Gather.*|Pad|Tile|Expand|Identity|Shape|Size"
    "|Cast.*|Where|Not|And|Or|Xor|ConstantOfShape|DepthToSpace|SpaceToDepth|Trilu": lambda step: 0,
}


@cache
def _formula(kind: str) -> Callable[[_Step], int] | None:
    if "." in kind:
        return None
    return next((formula for pattern, formula in _FORMULAS.items() if re.fullmatch(pattern, kind)), None)
