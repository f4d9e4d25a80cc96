"""A node's second run on the CPU skips what its first has settled, and must not be told apart from a fresh one."""

from dataclasses import replace

import numpy as np
import pytest

from onnxscope.backends.cpu.backend import CpuBackend
from onnxscope.errors import NodeError
from onnxscope.model import make_node
from tests.support.graphs import assert_same, ramp


def node_of(op, inputs, static=False, **attributes):
    return replace(make_node(op, inputs, 18, **attributes), id=0, static=static)


def ints(rng, low, high, *shape):
    return np.asarray(rng.integers(low, high, shape), np.int64)


def floats(rng, *shape):
    return rng.choice(np.float32([1, 2, np.nan]), shape, p=[0.49, 0.49, 0.02]).astype(rng.choice(["f4", "f8"]))


OPERANDS = {
    "Add": lambda rng: [floats(rng, 2), floats(rng, rng.integers(1, 4))],
    "ConstantOfShape": lambda rng: [rng.choice([1, 40, 1 << 32], 2)],
    "Flatten": lambda rng: [floats(rng, *ints(rng, 0, 2, 3))],
    "Gather": lambda rng: [ints(rng, 0, 2, 2), ints(rng, 0, 3)],
    "Identity": lambda rng: [[floats(rng, 2), [floats(rng, 2)], np.array(["a", "b"], object)][rng.integers(3)]],
    "ReduceMax": lambda rng: [floats(rng, 12)],
    "Reshape": lambda rng: [floats(rng, 2, 6).T, rng.choice([-1, 3, 4], 2)],
    "Shape": lambda rng: [floats(rng, *ints(rng, 1, 3, 2))],
    "Slice": lambda rng: [
        ramp(4),
        ints(rng, 2, 4, 1),
        rng.choice([0, 2**62], 1),
        np.int64([0]),
        rng.choice([-1, 1], 1),
    ],
    "Unsqueeze": lambda rng: [floats(rng, 2), ints(rng, 0, 3, 1)],
}


def outcome(backend, node, inputs):
    try:
        (result,), execution = backend.run(node, inputs)
    except NodeError as error:
        return str(error)
    return type(result), np.shape(result), np.asarray(result).dtype, str(np.asarray(result).tolist()), execution.reason


@pytest.mark.parametrize("static", [False, True])
@pytest.mark.parametrize("op", OPERANDS)
def test_any_run_after_any_other_is_as_a_fresh_one(op, static):
    rng, backend = np.random.default_rng(0), CpuBackend()
    node = node_of(op, len(OPERANDS[op](rng)), static)
    for _ in range(60):
        inputs = OPERANDS[op](rng)
        expected = outcome(backend, replace(node, id=-1), inputs)
        assert outcome(backend, node, inputs) == expected == outcome(backend, node, inputs)


def test_shape_arithmetic_is_computed_once_and_all_else_every_time():
    backend, x = CpuBackend(), np.int64([2, 3])
    for static, operand, timed in ((True, x, False), (False, x, True), (True, np.arange(2000), True)):
        node = node_of("Neg", 1, static)
        (_, first), ((y,), second) = backend.run(node, [operand]), backend.run(node, [operand.copy()])
        assert_same(y, -operand)
        assert (first.timing.kernel > 0, second.timing.kernel > 0) == (True, timed)


def test_a_reshape_is_an_alias_from_its_first_run_on():
    """onnxruntime's sums depend on their operand's alignment, so a copy and a view would lead to different bits."""
    backend, node = CpuBackend(), node_of("Reshape", 2)
    for x in (ramp(2, 6), -ramp(2, 6)):
        (y,), _ = backend.run(node, [x, np.int64([3, -1])])
        assert_same(y, x.reshape(3, 4))
        assert np.shares_memory(x, y)
