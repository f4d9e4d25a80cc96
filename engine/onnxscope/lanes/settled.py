"""Constants and shape arithmetic, which may be most of a model's nodes and seldom change from one pass to the next."""

from __future__ import annotations

import numpy as np

from onnxscope.backends import Backend, Execution
from onnxscope.backends.protocol import HOST_ELEMENTS, UNCHANGED
from onnxscope.lanes.flow import Operands
from onnxscope.lanes.history import Call, History
from onnxscope.model import Node
from onnxscope.model.graph import SHAPE_OPS


class Settled:
    """The last call of each static node whose results are small, whatever frame or iteration it was made in."""

    def __init__(self, history: History, parent: Settled | None = None) -> None:
        """A fork starts with its parent's. It hands nothing back, as its slots lead to values that are not kept."""
        self._history = history
        self._last: dict[Node, tuple[object, Call]] = dict(parent._last) if parent else {}
        self._held: dict[Node, Operands] = {}

    def find(self, backend: Backend, node: Node, inputs: Operands) -> Call | None:
        """One that need not run, as it has the last one's result slots. What reads them is then unchanged too."""
        before, last = self._last.get(node) or (None, None)
        if not (last and last.execution and last.backend is backend and before == _read(node, inputs)):
            return None
        if node.is_constant:
            return last
        skipped = Execution(last.execution.placement, reason=UNCHANGED)
        return Call(backend, node, inputs, last.context, last.deterministic, last.outputs, skipped)

    def note(self, call: Call, execution: Execution) -> None:
        """Of a static node that has just run. One that ran in an unusual way must say so each time."""
        node = call.node
        if not node.is_constant:
            for slot in filter(None, call.outputs):
                if not (type(slot.value) is np.ndarray and slot.value.size <= HOST_ELEMENTS):
                    return
            if execution.reason or not call.deterministic:
                return
            for slot in filter(None, call.outputs):
                self._history.retain(slot)
            if node in self._held:
                self._history.release_all(self._held[node])
            self._held[node] = call.outputs
        self._last[node] = _read(node, call.inputs), call


def _read(node: Node, inputs: Operands) -> object:
    """What its result depends on."""
    if node.kind in SHAPE_OPS and len(inputs) == 1 and inputs[0]:
        return getattr(inputs[0].value, "shape", inputs)
    return inputs
