"""What one run has settled, so that any node of that form can go straight to work on operands like those."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np

from onnxscope.backends import limits
from onnxscope.backends.cpu.errata import erratum
from onnxscope.backends.cpu.runtime import NodeModel, Refused
from onnxscope.backends.protocol import HOST_ELEMENTS, Execution, Placement, Result, Timing
from onnxscope.model import Node
from onnxscope.tensors import Shape

Plan = Callable[[Node, Sequence[Any]], Result]

RESHAPES = frozenset({"Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze"})
"""Their result is a view. The first run's must be too, as the bits of a later sum depend on where its terms lie."""

_SIZING = {**limits.SIZING_OPERANDS, **dict.fromkeys(RESHAPES, (1,))}


def key(node: Node, inputs: Sequence[Any]) -> Hashable:
    """All that a plan relies on. None where there can be no plan."""
    found: list[Hashable] = [node.form]
    for value in inputs:
        if type(value) is np.ndarray:
            found += value.shape, value.dtype
        elif value is None:
            found.append(None)
        else:
            return None
    for position in _SIZING.get(node.kind, ()):
        if position < len(inputs) and (sizes := inputs[position]) is not None:
            if sizes.size > HOST_ELEMENTS or sizes.dtype == object:
                return None
            found.append(sizes.tobytes())
    return tuple(found)


def of(node: Node, outputs: Sequence[Any], node_model: NodeModel) -> Plan:
    if node.kind in RESHAPES and type(outputs[0]) is np.ndarray:
        return partial(_aliased, outputs[0].shape)
    return partial(_computed, node_model)


def _aliased(shape: Shape, node: Node, inputs: Sequence[Any]) -> Result:
    start = perf_counter()
    view = inputs[0].reshape(shape)
    return [view], Execution(Placement.CPU, Timing(perf_counter() - start))


def _computed(node_model: NodeModel, node: Node, inputs: Sequence[Any]) -> Result:
    if reason := erratum(node, inputs):
        raise Refused(reason)
    outputs, seconds = node_model.run(inputs)
    return outputs, Execution(Placement.CPU, Timing(seconds))
