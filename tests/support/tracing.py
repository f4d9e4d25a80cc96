"""Follows seeded faults back from the outputs of a model."""

import zlib
from collections import deque
from contextlib import closing
from time import perf_counter
from typing import NamedTuple

import numpy as np
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument, RuntimeException

from onnxscope.analysis.trace.follow import Path, follow
from onnxscope.debugger import Stepper
from onnxscope.inputs import prepare
from onnxscope.model import load
from tests.support import faults


class Trail(NamedTuple):
    kind: str
    node: str
    path: Path
    seconds: float

    @property
    def reached(self):
        return self.path.born and self.path.hops[-1].record.node.name == self.node


def finished(proto, feeds, a="cpu", b="gpu", twin=None, memory=4 << 30):
    model = load(proto)
    stepper = Stepper(model, prepare(model, feeds), a, b, model_b=twin and load(twin), memory=memory)
    deque(stepper.finish(), maxlen=0)
    return stepper


def trails(proto, feeds, count, seed=0, b="cpu"):
    """The kinds of fault take turns. One counts if plain onnxruntime finds that it moves an output by over 1e-4."""
    for position, node in enumerate(proto.graph.node):
        node.name = node.name or f"{node.op_type}_{position}"
    tensors, outputs = faults.every_tensor(proto, feeds), [output.name for output in proto.graph.output]
    random, kinds = np.random.default_rng([seed, zlib.crc32(" ".join(tensors).encode())]), deque(faults.KINDS)
    kinds.rotate(int(random.integers(len(kinds))))
    while count:
        kinds.rotate()
        fit = [
            (position, node, result)
            for position, node in enumerate(proto.graph.node)
            if node.op_type in faults.KINDS[kinds[0]][0]
            if (result := tensors[node.output[0]]).dtype == np.float32 and result.ndim > 1 and result.size >= 64
        ]
        if not fit:
            continue
        position, node, result = fit[random.integers(len(fit))]
        size = float(np.sqrt(np.mean(np.square(result, dtype=np.float64))))
        try:
            twin = faults.planted(proto, position, kinds[0], result.shape, size, int(random.integers(1 << 30)))
            theirs = dict(zip(outputs, faults.session(twin).run(outputs, feeds), strict=True))
        except (faults.Unfit, Fail, InvalidArgument, RuntimeException):
            continue
        same_shape = (name for name in outputs if theirs[name].shape == tensors[name].shape)
        moved = (
            n for n in same_shape if not np.linalg.norm(theirs[n] - tensors[n]) <= 1e-4 * np.linalg.norm(tensors[n])
        )
        if name := next(moved, None):
            with closing(finished(proto, feeds, b=b, twin=twin)) as stepper:
                start = perf_counter()
                trail = Trail(kinds[0], node.name, follow(stepper, name, None), perf_counter() - start)
            count -= 1
            yield trail
