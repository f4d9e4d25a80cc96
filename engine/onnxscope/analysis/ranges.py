"""A quantised tensor's range is shared by its writer and its readers. If it is too narrow, that is one fault."""

from collections.abc import Mapping

import numpy as np

from onnxscope.debugger import Stepper, StepRecord
from onnxscope.lanes.twin.backend import TwinBackend
from onnxscope.model import Node
from onnxscope.tensors import Difference, difference, is_float, to_host

_MORE = 1.5
"""A reader that does this many times its writer's harm has a fault of its own."""


def cut_off_by(stepper: Stepper, record: StepRecord, blamed: Mapping[Node, Difference]) -> Node | None:
    """The blamed node whose range accounts for this one's harm, as it cuts off even A's values on their way in."""
    twin, node = stepper.lanes["b"].backend, record.node
    if not (isinstance(twin, TwinBackend) and record.local and node in blamed and not record.stack):
        return None
    names = (*node.inputs, *twin.matching.context[node])
    for name, slot in zip(names, stepper.tasks(record.index)["a"].inputs, strict=True):
        writer = stepper.model.graph.producers.get(name)
        if writer and writer in blamed and blamed[node].error <= _MORE * blamed[writer].error:
            value = to_host(stepper.history.value(slot))
            if isinstance(value, np.ndarray) and is_float(value.dtype) and value.size:
                held = to_host(twin.stored(name, value))
                if 2 * difference(value, np.clip(value, held.min(), held.max())).error >= record.local.error > 0:
                    return writer
    return None
