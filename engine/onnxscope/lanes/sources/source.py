"""Hands out tensors that were computed elsewhere."""

from collections.abc import Mapping, Sequence
from functools import reduce

import numpy as np

from onnxscope.backends.protocol import Execution, Placement, Result
from onnxscope.errors import NodeError
from onnxscope.lanes.matching import Matching, PartialBackend
from onnxscope.model import Model, Node
from onnxscope.tensors import Array, Precision, Value, difference, is_numeric
from onnxscope.tensors.dtypes import round_to_half


class Source(PartialBackend):
    def __init__(
        self,
        description: str,
        model: Model,
        tensors: Mapping[str, Value],
        notes: list[str],
        precision: Precision = Precision.FP32,
        alternatives: Mapping[str, Sequence[Array]] | None = None,
    ) -> None:
        """`tensors` goes by the names of the model's results. `precision` is the highest that they can have.

        Where a tensor has `alternatives`, the one of them all that is closest to its node's result stands for it.
        """
        self._alternatives = alternatives or {}
        producers = model.graph.producers
        self._tensors = {name: value for name, value in tensors.items() if not producers[name].is_constant}
        nodes = frozenset(producers[name] for name in self._tensors)
        arrays = [value for value in self._tensors.values() if isinstance(value, np.ndarray)]
        precisions = dict.fromkeys(nodes, precision.lower(_precision(arrays)))
        inputs = (signature.name for signature in model.graph.inputs if signature.name not in model.graph.weights)
        known = frozenset((*self._tensors, *inputs))
        captured = {node: tuple(n for n in node.reads if n not in node.inputs) for node in nodes if node.bodies}
        super().__init__(model, Matching(known, nodes, captured, precisions, tuple(notes)))
        self.description = description

    def supply(self, node: Node, inputs: Sequence[Value]) -> Result:
        try:
            expected = [None] * len(node.outputs) if node.bodies else self.borrow(node, inputs)[0]
        except NodeError:
            expected = [None] * len(node.outputs)
        outputs = [
            self._closest(name, value) if name in self._tensors else value
            for name, value in zip(node.outputs, expected, strict=True)
        ]
        return outputs, Execution(Placement.SUPPLIED)

    def _closest(self, name: str, expected: Value) -> Value:
        first, *alternatives = (
            _fitted(value, expected) for value in (self._tensors[name], *self._alternatives.get(name, ()))
        )
        return (
            min([first, *alternatives], key=lambda value: difference(expected, value).severity)
            if alternatives
            else first
        )


def _precision(arrays: Sequence[Array]) -> Precision:
    """One for the whole run, since a rounded tensor is also its readers' input. Engines often dump fp16 as float32."""
    samples = np.concatenate([np.zeros(0, np.float32), *(x.flat[:256] for x in arrays if x.dtype == np.float32)])
    fractions = np.unique(samples[np.isfinite(samples) & (samples != np.round(samples))])
    widened = fractions.size > 64 and np.array_equal(fractions, round_to_half(fractions))
    return reduce(
        Precision.lower, (Precision.of(x.dtype) for x in arrays), Precision.FP16 if widened else Precision.FP32
    )


def _fitted(array: Value, expected: Value) -> Value:
    """In the type that the model's next node expects. Engines drop axes of length one, or dump a flat buffer."""
    if not (isinstance(array, np.ndarray) and isinstance(expected, np.ndarray)):
        return array
    if not (is_numeric(array.dtype) and is_numeric(expected.dtype)):
        return array
    if array.size == expected.size and (array.ndim == 1 or array.squeeze().shape == expected.squeeze().shape):
        array = array.reshape(expected.shape)
    with np.errstate(all="ignore"):
        return np.asarray(array, expected.dtype, order="C")
