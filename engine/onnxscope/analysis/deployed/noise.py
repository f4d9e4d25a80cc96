"""Tells a runtime's fault from a model that amplifies rounding, by shaking the reference as rounding would."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from typing import Any

import numpy as np

from onnxscope.analysis.deployed.symptoms import Symptom
from onnxscope.backends.cpu.backend import CpuBackend
from onnxscope.backends.protocol import Result
from onnxscope.errors import NodeError
from onnxscope.inputs import Feeds
from onnxscope.lanes.history import History
from onnxscope.lanes.lane import Lane
from onnxscope.model import Model, Node
from onnxscope.tensors import Array, Precision, Value, is_float

_ROUNDS = re.compile(
    "Conv|MatMul|Gemm|Einsum|Attention|Norm|[Ss]oftm|Sum|Mean|Average|Prod|L[12p]|Resize|LSTM|GRU|RNN|FT$|elu$|Sigmoid|"
    "^(Add|Sub|Mul|Div|Pow|Sqrt|Exp|Log|Erf|Tanh|Sin|Cos|Tan|Atan|Reciprocal|Softplus|Mish|GridSample)$"
)
_NOISE = {
    Precision.FP32: 1e-6,
    Precision.TF32: 5e-4,
    Precision.FP16: 5e-4,
    Precision.BF16: 4e-3,
    Precision.COARSE: 4e-3,
}
"""A few roundings in fp32, where two runtimes sum in different orders; one in the other precisions."""
_SEEDS = 4
_MARGIN = 5
"""Noise explains an error of up to this many times what it causes itself."""


class _Shaken(CpuBackend):
    def __init__(self, precision: Precision, seed: int) -> None:
        super().__init__()
        self._lowest, self._random = precision, np.random.default_rng(seed)

    def hold(self, array: Array, *, constant: bool = False) -> Value:
        return array if self._lowest is Precision.FP32 or array.size < 16 else self._shake(array)

    def run(self, node: Node, inputs: Sequence[Value]) -> Result:
        outputs, execution = super().run(node, inputs)
        rounds = _ROUNDS.search(node.op) and not node.static
        return [self._shake(value) for value in outputs] if rounds else outputs, execution

    def _shake(self, value: Any) -> Any:
        if not (isinstance(value, np.ndarray) and is_float(value.dtype)):
            return value
        size = _NOISE[self._lowest.lower(Precision.of(value.dtype))]
        factors = 1 + size * (2 * self._random.random(value.shape, np.float32) - 1)
        with np.errstate(all="ignore"):
            return np.asarray(value * factors, value.dtype)


def explains(
    model: Model,
    feeds: Feeds,
    expected: Mapping[str, Any],
    symptom: Symptom,
    precision: Precision,
    tolerance: float,
    progress: Callable[[str], None],
) -> bool:
    """Whether noise of the size of `precision`'s rounding makes the same tensor about as wrong, and in the same way."""
    if symptom.failure:
        return False
    name = symptom.tensor(tolerance)
    gap = symptom.gaps[name]
    # The CPU may itself be the lane that is wrong, so it is held to its own result.
    calm: Mapping[str, Any] = {}
    for seed in range(-1, _SEEDS):
        with closing(CpuBackend() if seed < 0 else _Shaken(precision, seed)) as backend:
            try:
                shaken = Lane(model, backend, feeds, History(0)).results(lambda *_: progress("Trying the rounding"))
            except NodeError:
                continue
        if seed < 0:
            calm = shaken
            continue
        own = Symptom.of(shaken, {name: (calm or expected)[name]}, tolerance / _MARGIN, precision).gaps[name]
        same_kind = own.severity[:2] == gap.severity[:2]
        if same_kind and not own.within(tolerance / _MARGIN) and own.severity[2] * _MARGIN >= gap.severity[2]:
            return True
    return False
