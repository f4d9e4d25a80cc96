"""Constants and shape arithmetic, which may be most of a model's nodes and seldom change from one pass to the next."""

from __future__ import annotations

import numpy as np

from onnxscope.backends import Backend, Execution
from onnxscope.backends.protocol import HOST_ELEMENTS
from onnxscope.lanes.flow import Operands
from onnxscope.lanes.history import Call, History
from onnxscope.lanes.overrides import Altered
from onnxscope.model import Node
from onnxscope.model.graph import SHAPE_OPS
from onnxscope.tensors import Shape


class Settled:
    """The last call of each static node whose results are small, whatever frame or iteration it was made in."""

    def __init__(self, history: History, parent: Settled | None = None) -> None:
        """A fork starts with its parent's. It hands nothing back, as its slots lead to values that are not kept."""
        self._history = history
        self._last: dict[Node, Call] = dict(parent._last) if parent else {}
        self._shapes: dict[Node, Shape | None] = dict(parent._shapes) if parent else {}
        self._held: dict[Node, Operands] = {}

    def find(self, backend: Backend | Altered, node: Node, inputs: Operands) -> Call | None:
        """One that need not run."""
        if not (last := self._last.get(node)) or last.backend is not backend:
            return None
        if last.inputs == inputs:
            return last
        shape = self._shapes.get(node)
        return last.skipped(inputs) if shape is not None and shape == _shape(inputs) else None

    def note(self, call: Call, execution: Execution) -> None:
        """Of a static node that has just run. One that ran in an unusual way must say so each time."""
        node = call.node
        if node.is_constant:
            self._last[node] = call
            return
        for slot in call.outputs:
            if slot and not (type(slot.value) is np.ndarray and slot.value.size <= HOST_ELEMENTS):
                return
        if execution.reason or not call.deterministic:
            return
        for slot in filter(None, call.outputs):
            self._history.retain(slot)
        if node in self._held:
            self._history.release_all(self._held[node])
        self._held[node], self._last[node] = call.outputs, call.skipped(call.inputs)
        if node.kind in SHAPE_OPS:
            self._shapes[node] = _shape(call.inputs)


def _shape(inputs: Operands) -> Shape | None:
    return getattr(inputs[0].value, "shape", None) if len(inputs) == 1 and inputs[0] else None
