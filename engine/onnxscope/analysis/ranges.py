"""A quantised tensor's range is shared by its writer and its readers. If it is too narrow, that is one fault."""

from collections.abc import Mapping

import numpy as np

from onnxscope.debugger import Stepper, StepRecord
from onnxscope.errors import NodeError
from onnxscope.lanes.history import Slot
from onnxscope.lanes.twin.backend import TwinBackend
from onnxscope.lanes.twin.stretch import cut
from onnxscope.model import Node
from onnxscope.tensors import Difference, difference, to_host
from onnxscope.tensors.difference import worst


def cut_off_by(
    stepper: Stepper, record: StepRecord, blamed: Mapping[Node, Difference], tolerance: float
) -> Node | None:
    """The blamed node whose range accounts for this one's harm, as it cuts off even A's values on their way in.

    A's nodes are run on the values so cut off. What B's then add must be too little to pass `tolerance` at the outputs.
    """
    twin, node, graph = stepper.lanes["b"].backend, record.node, stepper.model.graph
    if not (isinstance(twin, TwinBackend) and record.local and not record.stack):
        return None
    writers = {name: graph.producers.get(name) for name in twin.matching.operands(node)}
    codecs = {name: form.codec for name, by in writers.items() if by in blamed for form in twin.forms(name)[:1]}
    ends = {name: codec.ends[:2] for name, codec in codecs.items() if codec and np.isfinite(codec.ends).all()}
    if not ends:
        return None
    a, b = (stepper.tasks(record.index)[lane] for lane in ("a", "b"))
    for_a, for_b = stepper.measurer.local_inputs(a, b)
    given = dict(zip(twin.matching.operands(node), to_host(for_a), strict=True))
    clipped = {name: np.clip(given[name], *each) for name, each in ends.items()}
    made = [name for name in node.outputs if name in twin.matching.tensors]
    known = twin.matching.tensors.difference(node.outputs, graph.constants)
    part = cut(graph, made, known)
    if any(each.name not in given for each in part.inputs):
        return None
    arguments = {each.name: Slot((given | clipped)[each.name]) for each in part.inputs}
    try:
        expected = stepper.lanes["a"].evaluate(part, arguments, lambda *_: None)
        actual = dict(zip(node.outputs, twin.supply(node, for_b)[0], strict=True))
    except NodeError:
        return None
    left = worst((difference(expected[name], actual[name]) for name in made), 0.0)
    if left.within(record.local.error / 2) and left.error * blamed[node].error < tolerance * record.local.error:
        return writers[max(clipped, key=lambda name: difference(given[name], clipped[name]).error)]
    return None
