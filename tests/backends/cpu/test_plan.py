"""A run on the CPU skips what an earlier one has settled, and must not be told apart from a fresh one."""

from dataclasses import replace

import numpy as np
import pytest

from onnxscope.backends.cpu.backend import CpuBackend
from onnxscope.errors import NodeError
from onnxscope.model import make_node
from tests.support.graphs import assert_same, ramp


def node_of(op, inputs, **attributes):
    return replace(make_node(op, inputs, 18, **attributes), id=0)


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


@pytest.mark.parametrize("op", OPERANDS)
def test_any_run_after_any_other_is_as_a_fresh_one(op):
    rng, backend, fresh = np.random.default_rng(0), CpuBackend(), CpuBackend()
    node = node_of(op, len(OPERANDS[op](rng)))
    for _ in range(60):
        inputs = OPERANDS[op](rng)
        fresh._plans.clear()
        expected = outcome(fresh, node, inputs)
        assert outcome(backend, node, inputs) == expected == outcome(backend, replace(node, id=1), inputs)


def test_nodes_that_differ_in_an_attribute_or_an_omitted_input_share_nothing():
    backend, x, bound = CpuBackend(), ramp(2, 3), np.array(0.25, np.float32)
    for axis in (0, 1):
        assert_same(backend.run(node_of("Concat", 2, axis=axis), [x, x])[0][0], np.concatenate([x, x], axis))
    for inputs, bounds in ((("x0", "", "x2"), (None, bound)), (("x0", "x1", ""), (bound, None))):
        (y,), _ = backend.run(replace(node_of("Clip", 3), inputs=inputs), [x, *bounds])
        assert_same(y, np.clip(x, *bounds))


def test_a_reshape_is_an_alias_from_its_first_run_on():
    """onnxruntime's sums depend on their operand's alignment, so a copy and a view would lead to different bits."""
    backend, node = CpuBackend(), node_of("Reshape", 2)
    for x in (ramp(2, 6), -ramp(2, 6)):
        (y,), _ = backend.run(node, [x, np.int64([3, -1])])
        assert_same(y, x.reshape(3, 4))
        assert np.shares_memory(x, y)
