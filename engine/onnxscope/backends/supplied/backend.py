"""Hands out tensors that were computed elsewhere."""

from collections.abc import Mapping, Sequence
from functools import reduce

import numpy as np

from onnxscope.backends.partial import Coverage, PartialBackend
from onnxscope.backends.protocol import Execution, Placement, Result
from onnxscope.errors import NodeError
from onnxscope.model import Model, Node
from onnxscope.tensors import Array, Precision, Value, difference, is_numeric
from onnxscope.tensors.dtypes import round_to_half


class SuppliedBackend(PartialBackend):
    def __init__(
        self,
        name: str,
        description: str,
        model: Model,
        tensors: Mapping[str, Value],
        notes: list[str],
        precision: Precision = Precision.FP32,
        rivals: Mapping[str, Sequence[Array]] | None = None,
    ) -> None:
        """`tensors` goes by the names of the model's results. `precision` is the highest that they can have.

        Where a tensor has `rivals`, the one of them all that is closest to its node's result stands for it.
        """
        self._rivals = rivals or {}
        producers = model.graph.producers
        self._tensors = {name: value for name, value in tensors.items() if not producers[name].is_constant}
        nodes = frozenset(producers[name] for name in self._tensors)
        arrays = [value for value in self._tensors.values() if isinstance(value, np.ndarray)]
        precisions = dict.fromkeys(nodes, precision.lower(_precision(arrays)))
        inputs = (signature.name for signature in model.graph.inputs if signature.name not in model.graph.weights)
        known = frozenset((*self._tensors, *inputs))
        captured = {node: tuple(n for n in node.reads if n not in node.inputs) for node in nodes if node.bodies}
        super().__init__(model, Coverage(known, nodes, False, captured, precisions, tuple(notes)))
        self.name = name
        self.description = description

    def supply(self, node: Node, inputs: Sequence[Value]) -> Result:
        try:
            likes = [None] * len(node.outputs) if node.bodies else self.borrow(node, inputs)[0]
        except NodeError:
            likes = [None] * len(node.outputs)
        outputs = [
            self._closest(name, like) if name in self._tensors else like
            for name, like in zip(node.outputs, likes, strict=True)
        ]
        return outputs, Execution(Placement.SUPPLIED)

    def _closest(self, name: str, like: Value) -> Value:
        first, *rivals = (_as_like(value, like) for value in (self._tensors[name], *self._rivals.get(name, ())))
        return min([first, *rivals], key=lambda value: difference(like, value).severity) if rivals else first


def _precision(arrays: Sequence[Array]) -> Precision:
    """One for the whole run, since a rounded tensor is also its readers' input. Engines often dump fp16 as float32."""
    samples = np.concatenate([np.zeros(0, np.float32), *(x.flat[:256] for x in arrays if x.dtype == np.float32)])
    fractions = np.unique(samples[np.isfinite(samples) & (samples != np.round(samples))])
    widened = fractions.size > 64 and np.array_equal(fractions, round_to_half(fractions))
    return reduce(
        Precision.lower, (Precision.of(x.dtype) for x in arrays), Precision.FP16 if widened else Precision.FP32
    )


def _as_like(array: Value, like: Value) -> Value:
    """In the type that the model's next node expects. Engines drop axes of length one, or dump a flat buffer."""
    if not (isinstance(array, np.ndarray) and isinstance(like, np.ndarray)):
        return array
    if not (is_numeric(array.dtype) and is_numeric(like.dtype)):
        return array
    if array.size == like.size and (array.ndim == 1 or array.squeeze().shape == like.squeeze().shape):
        array = array.reshape(like.shape)
    with np.errstate(all="ignore"):
        return np.asarray(array, like.dtype, order="C")
