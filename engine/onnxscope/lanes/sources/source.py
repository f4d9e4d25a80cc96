"""Hands out tensors that were computed elsewhere."""

from collections.abc import Collection, Mapping, Sequence
from functools import reduce

import numpy as np

from onnxscope import text
from onnxscope.backends.protocol import Execution, Placement, Result
from onnxscope.errors import NodeError
from onnxscope.lanes.matching import Matching, PartialBackend
from onnxscope.model import Model, Node
from onnxscope.model.graph import SHAPE_OPS
from onnxscope.tensors import Array, DType, Precision, Value, difference, is_numeric
from onnxscope.tensors.dtypes import round_to_half


class Source(PartialBackend):
    dumped = True
    """Its arrays may have been flattened, or widened from float16."""

    def __init__(
        self,
        description: str,
        model: Model,
        tensors: Mapping[str, Value],
        notes: list[str],
        precisions: Mapping[str, Precision] = {},
        alternatives: Mapping[str, Mapping[str, Array]] = {},
        gaps: tuple[str, ...] = (),
        outputs: Collection[str] | None = None,
    ) -> None:
        """`tensors` goes by the model's names. `precisions` has the highest that each can have.

        Where a tensor has `alternatives`, the one of them all that is closest to its node's result stands for it.
        """
        producers = model.graph.producers
        self._alternatives = alternatives
        self._tensors = {
            name: value for name, value in tensors.items() if name in producers and not producers[name].is_constant
        }
        self._types: dict[str, DType] = {}
        """Of the tensors that are kept in another type than the model's, as a cast would change their values."""
        nodes = frozenset(producers[name] for name in self._tensors)
        arrays = {name: value for name, value in self._tensors.items() if isinstance(value, np.ndarray)}
        widened = Precision.FP16 if self.dumped and _widened(list(arrays.values())) else Precision.FP32
        found: dict[str, Precision] = {}
        for node in model.graph.nodes:  # A rounded tensor is also its readers' input.
            met = [found[name] for name in node.reads if name in found and node.kind not in SHAPE_OPS]
            met += [Precision.of(arrays[name].dtype) for name in node.outputs if name in arrays]
            found |= dict.fromkeys(node.outputs, reduce(Precision.lower, met, widened))
        lowest = {producers[name]: found[name].lower(precisions.get(name, widened)) for name in self._tensors}
        passed = {name: tensors[name] for name in model.graph.passed if name in tensors}
        inputs = (signature.name for signature in model.graph.inputs if signature.name not in model.graph.weights)
        known = frozenset((*self._tensors, *inputs))
        captured = {node: tuple(n for n in node.reads if n not in node.inputs) for node in nodes if node.bodies}
        super().__init__(model, Matching(known, nodes, captured, lowest, tuple(notes), passed, gaps, outputs))
        self.description = description

    def execution(self, node: Node) -> Execution:
        return Execution(Placement.SUPPLIED)

    def supply(self, node: Node, inputs: Sequence[Value]) -> Result:
        try:
            expected = [None] * len(node.outputs) if node.bodies else self.borrow(node, inputs)[0]
        except NodeError:
            expected = [None] * len(node.outputs)
        pairs = zip(node.outputs, expected, strict=True)
        return [self._chosen(name, value) if name in self._tensors else value for name, value in pairs], self.execution(
            node
        )

    def borrow(self, node: Node, inputs: Sequence[Value]) -> Result:
        with np.errstate(all="ignore"):
            cast = [
                value.astype(self._types[name]) if name in self._types and isinstance(value, np.ndarray) else value
                for name, value in zip(node.inputs, inputs, strict=False)
            ]
        return super().borrow(node, cast)

    def _chosen(self, name: str, expected: Value) -> Value:
        options = {"": self._tensors[name], **self._alternatives.get(name, {})}
        key = min(options, key=lambda key: difference(expected, options[key]).severity) if len(options) > 1 else ""
        if key:
            self.matching.changed("Replaced by a neighbour that fits better", f"{name} by {key}")
        array = options[key]
        if not (isinstance(array, np.ndarray) and isinstance(expected, np.ndarray)):
            return array
        # Engines drop axes of length one, or dump a flat buffer.
        fits = array.size == expected.size and (array.ndim == 1 or array.squeeze().shape == expected.squeeze().shape)
        if fits and array.shape != expected.shape and self.dumped:
            self.matching.changed("Reshaped", f"{name} from {text.shape(array.shape)}")
            array = array.reshape(expected.shape)
        if array.dtype != expected.dtype and is_numeric(array.dtype) and is_numeric(expected.dtype):
            with np.errstate(all="ignore"):
                cast = array.astype(expected.dtype)
            if difference(array, cast).identical:
                self.matching.changed(f"Cast from {array.dtype} to {expected.dtype}, without loss", name)
                array = cast
            else:
                self.matching.changed(f"Compared as {array.dtype}, though the model has {expected.dtype}", name)
                self._types[name] = expected.dtype
        return np.asarray(array, order="C")


def _widened(arrays: Sequence[Array]) -> bool:
    """Engines often dump fp16 as float32. Values that merely fit, such as 256ths, leave its last bit unused."""
    samples = np.concatenate([np.zeros(0, np.float32), *(x.flat[:256] for x in arrays if x.dtype == np.float32)])
    fractions = np.unique(samples[np.isfinite(samples) & (samples != np.round(samples))])
    fit = fractions.size > 64 and np.array_equal(fractions, round_to_half(fractions))
    return fit and bool(np.mean(fractions.astype(np.float16).view(np.uint16) & 1) > 0.25)
