"""Constants and shape arithmetic, which may be most of a model's nodes and seldom change from one pass to the next."""

from onnxscope.backends import Execution
from onnxscope.backends.protocol import UNCHANGED
from onnxscope.lanes.flow import Operands
from onnxscope.lanes.history import Call
from onnxscope.model import Node
from onnxscope.model.graph import SHAPE_OPS


class Settled:
    """The last call of each static node on one backend, whatever frame, iteration or fork it was made in."""

    def __init__(self) -> None:
        self._last: dict[Node, tuple[object, Call]] = {}

    def find(self, node: Node, inputs: Operands) -> Call | None:
        """One that need not run, as it has the last one's result slots. What reads them is then unchanged too."""
        before, last = self._last.get(node) or (None, None)
        if not (last and last.settled and last.execution and before == _read(node, inputs)):
            return None
        if node.is_constant:
            return last
        skipped = Execution(last.execution.placement, reason=UNCHANGED)
        return Call(last.backend, node, inputs, last.context, last.deterministic, last.outputs, skipped)

    def note(self, call: Call) -> None:
        self._last[call.node] = _read(call.node, call.inputs), call


def _read(node: Node, inputs: Operands) -> object:
    """What its result depends on."""
    if node.kind in SHAPE_OPS and len(inputs) == 1 and inputs[0]:
        return getattr(inputs[0].value, "shape", inputs)
    return inputs
