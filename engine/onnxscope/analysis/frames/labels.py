"""Which axes of a tensor run along the text, and the tokens that stand along them."""

from bisect import bisect_left
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from onnxscope.debugger import Run
from onnxscope.errors import InputError
from onnxscope.inputs import roles
from onnxscope.model import Model, Signature
from onnxscope.tensors import Shape, to_host


@dataclass(frozen=True)
class Text:
    """Of the first sequence, up to one frame."""

    tokens: tuple[str, ...]
    new: int
    """How many of them that frame is fed."""
    ids: Signature
    other_sizes: frozenset[int]
    """Those that the model has whatever the text is."""

    @staticmethod
    def at(run: Run, step: int | None) -> "Text | None":
        graph, vocabulary = run.model.graph, run.feeds.vocabulary
        if vocabulary is None:
            return None
        if not (ids := roles.ids(graph, [each for each in graph.inputs if each.name not in graph.weights])):
            return None
        known, new = list[int](), 0
        with suppress(InputError):  # A recording may have left them out.
            for frame in range(0 if step is None else run.records[step].frame, -1, -1):
                first = bisect_left(run.records, frame, key=lambda record: record.frame) if frame else -1
                fed = np.atleast_2d(to_host(run.value(ids.name, "a", first)))[0].tolist()
                new, known = new or len(fed), fed + known
                if len(fed) > 1:  # The prompt, or all the text of a decoder with no cache.
                    break
            return Text(tuple(map(vocabulary.label, known)), new, ids, _sizes(run.model))
        return None

    def along(self, axis: int | None, shape: Shape, declared: Signature | None) -> tuple[str, ...]:
        """Nothing for an axis that may have the text's length by chance."""
        if axis is None or (length := shape[axis]) not in (self.new, len(self.tokens)) or not (axis or shape[1:]):
            return ()
        dim = declared.shape[axis] if declared and declared.shape and len(declared.shape) == len(shape) else None
        own = (self.ids.shape or (None,))[-1]
        named = isinstance(dim, str) and (dim == own or "seq" in dim.lower())
        unknown = not isinstance(dim, int) or dim == own
        return self.tokens[-length:] if named or (unknown and length > 1 and length not in self.other_sizes) else ()


def _sizes(model: Model) -> frozenset[int]:
    constants = model.graph.constants.values()
    shapes = (array.ravel().tolist() for array in constants if array.dtype == np.int64 and array.size <= 8)
    return frozenset(size for sizes in (*(array.shape for array in constants), *shapes) for size in sizes)
