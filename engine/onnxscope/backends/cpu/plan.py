"""What a node's run has settled, so that another on operands of the same shapes and types can go straight to work."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from onnxscope.backends import limits
from onnxscope.backends.protocol import HOST_ELEMENTS, Execution, Placement, Result
from onnxscope.model import Node
from onnxscope.model.graph import SHAPE_OPS

UNTIMED = Execution(Placement.CPU)

_RESHAPES = frozenset({"Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze"})

Run = Callable[[Sequence[Any]], Result]


@dataclass(slots=True)
class Plan:
    forms: list[object]
    seen: list[tuple[int, bytes]]
    """The position and the contents of each operand whose values it relies on."""
    run: Run

    def fits(self, inputs: Sequence[Any]) -> bool:
        if _forms(inputs) != self.forms:
            return False
        for position, contents in self.seen:  # noqa: SIM110, as a generator would double this check's time
            if inputs[position].tobytes() != contents:
                return False
        return True


def plan(node: Node, inputs: Sequence[Any], outputs: Sequence[Any], compute: Run) -> Plan | None:
    """Shape arithmetic gives `outputs` again, a reshape gives an alias, and any other node goes to `compute`."""
    named = [position for position, name in enumerate(node.inputs) if name]
    if node.id < 0 or node.is_random or any(type(inputs[position]) is not np.ndarray for position in named):
        return None
    small = [position for position in named if _is_small(inputs[position])]
    if node.kind in SHAPE_OPS or (node.static and small == named and all(map(_is_small, outputs))):
        seen, run = [] if node.kind in SHAPE_OPS else small, lambda _: (outputs, UNTIMED)
    elif node.kind in _RESHAPES and set(named[1:]) <= set(small):
        shape = outputs[0].shape
        seen, run = named[1:], lambda values: ([values[0].reshape(shape)], UNTIMED)
    else:
        seen, run = [position for position in limits.SIZING_OPERANDS.get(node.kind, ()) if position in small], compute
    return Plan(_forms(inputs), [(position, inputs[position].tobytes()) for position in seen], run)


def _forms(inputs: Sequence[Any]) -> list[object]:
    return [type(value) is np.ndarray and (value.shape, value.dtype) for value in inputs]


def _is_small(value: Any) -> bool:
    return type(value) is np.ndarray and value.size <= HOST_ELEMENTS and value.dtype != object
