"""What a node's run has settled, so that another on operands of the same shapes and types can go straight to work."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from onnxscope.backends import limits
from onnxscope.backends.cpu.errata import erratum
from onnxscope.backends.cpu.runtime import NodeModel, Refused
from onnxscope.backends.protocol import HOST_ELEMENTS, Execution, Placement, Result, Timing
from onnxscope.model import Node
from onnxscope.model.graph import SHAPE_OPS
from onnxscope.tensors import Shape

UNTIMED = Execution(Placement.CPU)

_RESHAPES = frozenset({"Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze"})


@dataclass(slots=True)
class Shortcut:
    forms: list[object]
    seen: list[tuple[int, bytes]]
    """The position and the contents of each operand whose values it relies on."""
    run: Callable[[Sequence[Any]], Result]
    aliases: bool = False
    """Its result is a view. The first run's must be too, as the bits of a later sum depend on where its terms lie."""

    def fits(self, inputs: Sequence[Any]) -> bool:
        if _forms(inputs) != self.forms:
            return False
        for position, contents in self.seen:  # noqa: SIM110, as a generator is slower
            if inputs[position].tobytes() != contents:
                return False
        return True


def shortcut(node: Node, inputs: Sequence[Any], outputs: Sequence[Any], node_model: NodeModel) -> Shortcut | None:
    """Shape arithmetic gives `outputs` again, a reshape gives an alias, and any other node goes to `node_model`."""
    named = [position for position, name in enumerate(node.inputs) if name]
    if node.id < 0 or any(type(inputs[position]) is not np.ndarray for position in named):
        return None
    forms, small = _forms(inputs), {i: inputs[i].tobytes() for i in named if _is_small(inputs[i])}
    if node.kind in SHAPE_OPS:
        return Shortcut(forms, [], partial(_recalled, outputs))
    if node.static and list(small) == named and all(map(_is_small, outputs)):
        return Shortcut(forms, list(small.items()), partial(_recalled, outputs))
    if node.kind in _RESHAPES and inputs[0].dtype != object and small.keys() >= set(named[1:]):
        return Shortcut(forms, [(i, small[i]) for i in named[1:]], partial(_aliased, outputs[0].shape), aliases=True)
    sizing = [(i, small[i]) for i in limits.SIZING_OPERANDS.get(node.kind, ()) if i in small]
    return Shortcut(forms, sizing, partial(_computed, node, node_model))


def _recalled(outputs: Sequence[Any], inputs: Sequence[Any]) -> Result:
    return outputs, UNTIMED


def _aliased(shape: Shape, inputs: Sequence[Any]) -> Result:
    return [inputs[0].reshape(shape)], UNTIMED


def _computed(node: Node, node_model: NodeModel, inputs: Sequence[Any]) -> Result:
    if reason := erratum(node, inputs):
        raise Refused(reason)
    outputs, seconds = node_model.run(inputs)
    return outputs, Execution(Placement.CPU, Timing(seconds))


def _forms(inputs: Sequence[Any]) -> list[object]:
    return [type(value) is np.ndarray and (value.shape, value.dtype) for value in inputs]


def _is_small(value: Any) -> bool:
    return type(value) is np.ndarray and value.size <= HOST_ELEMENTS and value.dtype != object
