"""Lane A is not the truth. Where the lanes disagree, a computation in float64 says which is right."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from typing import Any

import numpy as np

from onnxscope.backends.cpu.backend import CpuBackend
from onnxscope.backends.protocol import Result
from onnxscope.debugger import LaneName
from onnxscope.errors import NodeError
from onnxscope.inputs import Feeds
from onnxscope.lanes.history import History
from onnxscope.lanes.lane import Lane
from onnxscope.model import Model, Node
from onnxscope.tensors import Array, Value, difference, is_float, to_host


class _Precise(CpuBackend):
    """Either of onnxruntime and onnx.reference may be the lane at fault, so they must agree."""

    def __init__(self) -> None:
        super().__init__()
        self._second = CpuBackend(reference_only=True)

    def run(self, node: Node, inputs: Sequence[Value]) -> Result:
        if node.is_random or node.is_quantised:
            raise NodeError("Its result is not defined by its inputs' values alone.")
        wide = [
            value.astype(np.float64)
            if isinstance(value, np.ndarray) and is_float(value.dtype) and i not in node.sizing_inputs
            else value
            for i, value in enumerate(map(to_host, inputs))
        ]
        alone = replace(node, id=-1)
        first, second = super().run(alone, wide), self._second.run(alone, wide)
        if not all(difference(x, y).within(1e-5) for x, y in zip(first[0], second[0], strict=True)):
            raise NodeError("The two disagree.")
        return first


def result(node: Node, inputs: Sequence[Value], output: int) -> Value:
    """None if it cannot be had."""
    with suppress(NodeError), closing(_Precise()) as backend:
        return None if node.bodies else backend.run(node, inputs[: len(node.inputs)])[0][output]
    return None


def outputs(model: Model, feeds: Mapping[str, Any]) -> Mapping[str, Value]:
    """Empty if they cannot be had."""
    with suppress(NodeError), closing(_Precise()) as backend:
        return Lane(model, backend, Feeds(feeds), History(0)).results(lambda *_: None)
    return {}


def decide(truth: Value, a: Value, b: Value, differ: Callable[[Array, Array], bool]) -> tuple[LaneName | None, str]:
    """The lane that is wrong, if only one is, and a sentence that says so."""
    if not (isinstance(truth, np.ndarray) and isinstance(a, np.ndarray) and isinstance(b, np.ndarray)):
        return None, ""
    with np.errstate(all="ignore"):
        truth = truth.astype(a.dtype) if is_float(a.dtype) else truth
    verdicts: dict[tuple[bool, bool], tuple[LaneName | None, str]] = {
        (True, False): ("a", "B is right: it is lane A that is wrong"),
        (False, True): ("b", "A is right and B is wrong"),
        (True, True): (None, "both lanes are off"),
        (False, False): (None, "both lanes are within rounding"),
    }
    wrong, words = verdicts[differ(truth, a), differ(truth, b)]
    return wrong, f" Recomputed in float64, {words}."
