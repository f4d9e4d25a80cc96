"""A quantised tensor's range is shared by its writer and its readers. If it is too narrow, that is one fault."""

from collections.abc import Collection, Mapping

import numpy as np

from onnxscope.analysis.verdict.judge import Judge
from onnxscope.debugger import Stepper, StepRecord
from onnxscope.errors import NodeError
from onnxscope.lanes.history import Slot
from onnxscope.lanes.lane import Edit
from onnxscope.lanes.twin.backend import TwinBackend
from onnxscope.lanes.twin.stretch import cut
from onnxscope.model import Node
from onnxscope.tensors import Value, difference, is_float, to_host
from onnxscope.tensors.difference import worst


def cut_off_by(stepper: Stepper, record: StepRecord, blamed: Collection[Node]) -> Node | None:
    """The blamed node whose range accounts for this one's harm, as it cuts off even A's values on their way in.

    A's nodes are run on the values so cut off. What B's then add is put into lane A, whose outputs must stay right.
    That trial holds for one unedited run, so no node is cleared in a series or after an edit.
    """
    twin, node, graph = stepper.lanes["b"].backend, record.node, stepper.model.graph
    if stepper.edits or stepper.lanes["a"].frames.span[1:]:
        return None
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
        left = worst((difference(expected[name], actual[name]) for name in made), 0.0)
        if not (left.within(record.local.error / 2) and _harmless(stepper, record, expected, actual)):
            return None
    except NodeError:
        return None
    return writers[max(clipped, key=lambda name: difference(given[name], clipped[name]).error)]


def _harmless(stepper: Stepper, record: StepRecord, expected: Mapping[str, Value], actual: Mapping[str, Value]) -> bool:
    """Whether lane A's outputs stay right with the gap between these added to the node's results."""
    a = stepper.lanes["a"]
    lane = a.fork((), a)
    for name, value in expected.items():
        own = to_host(stepper.value(name, "a", record.index))
        if isinstance(own, np.ndarray) and is_float(own.dtype):
            lane.edits.append(Edit("a", name, (), Slot(own + (to_host(actual[name]) - to_host(value))), ""))
    return Judge.of(stepper).worst(lane.results(lambda *_: None)).within(0.0)
