"""One run of a model that keeps only a small sample of each tensor, enough to recognise it in another model."""

import math
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from onnxscope.backends import Execution
from onnxscope.backends.cpu.backend import CpuBackend
from onnxscope.errors import NodeError
from onnxscope.inputs import Feeds
from onnxscope.lanes.flow import Task
from onnxscope.lanes.history import History
from onnxscope.lanes.lane import Lane, Trips
from onnxscope.lanes.twin.grids import codec_for
from onnxscope.model import Model
from onnxscope.tensors import Array, DType, Shape, Value, is_float, is_numeric
from onnxscope.tensors.difference import MASK_LEVEL

_SAMPLES = 512
_FLOAT: DType = np.dtype(np.float32)


@dataclass(frozen=True)
class Fingerprint:
    shape: Shape
    dtype: DType
    sample: Array
    """Dequantised. Attention masks and non-finite elements count as zero."""

    def distance(self, other: "Fingerprint") -> float:
        """0 for the same values, and about 1.4 for unrelated ones."""
        if self.shape != other.shape or self.sample.shape != other.sample.shape:
            return np.inf
        size, gap = max(self._size, other._size), self.sample - other.sample
        return math.sqrt(gap.dot(gap) / size) if size else 0.0

    @cached_property
    def _size(self) -> float:
        return float(self.sample.dot(self.sample))

    @property
    def distinctive(self) -> bool:
        return self.sample.size >= 4 and self.sample.min() < self.sample.max()


def probe(model: Model, feeds: Feeds, followed: Trips | None = None) -> tuple[dict[str, Fingerprint], Trips]:
    """For the tensors of the main graph, in running order, and how long its Loops ran.

    A second model, which follows those of the first, may stop on the values that it comes to. That is a result.
    """
    fingerprints: dict[str, Fingerprint] = {}

    def note(name: str, value: Value) -> None:
        if not isinstance(value, np.ndarray):
            return
        sample = np.zeros(0)
        if is_numeric(value.dtype):
            codec = None if is_float(value.dtype) else codec_for(model.graph, name, value.dtype, _FLOAT)
            at = _positions(value.size)
            sample = (codec.sample(value, at) if codec else value.flat[at]).astype(np.float64)
            sample[~((sample > MASK_LEVEL) & (sample < 1e100))] = 0
        fingerprints[name] = Fingerprint(value.shape, value.dtype, sample)

    def observe(task: Task, execution: Execution) -> None:
        for name, slot in zip(task.node.outputs, task.outputs, strict=True):
            if slot and not task.stack:
                note(name, slot.value)

    for name, value in {**model.graph.weights, **feeds.values}.items():
        note(name, value)
    with closing(CpuBackend()) as backend:
        lane = Lane(model, backend, feeds, History(0))
        lane.follow(followed or {})
        try:
            lane.results(observe)
        except NodeError as error:
            if followed is None or "no such operator" in str(error):
                raise
    return fingerprints, lane.trips


def under_way(model: Model, feeds: Feeds) -> Feeds:
    """With the state that one frame leaves. One of zeros makes different tensors look alike."""
    if not (series := feeds.series) or series.count == 1 or series.decoder or not series.carry:
        return feeds
    with closing(CpuBackend()) as backend, suppress(NodeError):
        outputs = Lane(model, backend, feeds, History(0)).results(lambda *_: None)
        states = {
            name: value
            for output, name in series.carry.items()
            if isinstance(value := outputs[output], np.ndarray) and name in feeds.values
            if is_float(value.dtype) and value.shape == getattr(feeds.values[name], "shape", None)
            if np.isfinite(value).all()
        }
        return replace(feeds, values={**feeds.values, **states})
    return feeds


@lru_cache(maxsize=256)
def _positions(size: int) -> Array:
    return np.arange(size) if size <= _SAMPLES else np.random.default_rng(0).integers(0, size, _SAMPLES)
