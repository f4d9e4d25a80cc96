import numpy as np
import pytest

from tests.support.graphs import assert_same, run_node


@pytest.mark.parametrize(
    "shapes",
    [
        [(), ()],
        [(0, 3), (1, 3)],
        [(2, 1, 2, 1, 2, 1, 2, 1), (3, 1, 3, 1, 3, 1, 3)],
        # Large enough for vectors: whole ones, a part of one at the end, rows, columns, channels, and rows too odd.
        [(4096,), (4096,)],
        [(3, 1367), (3, 1367)],
        [(), (4099,)],
        [(37, 128), (128,)],
        [(37, 1), (1, 128)],
        [(3, 25, 14, 14), (25, 1, 1)],
        [(5, 1, 40), (5, 23, 40)],
        [(41, 127), (127,)],
        [(1_000_003,), (1,)],
    ],
)
def test_broadcasts(shapes):
    generator = np.random.default_rng(0)
    a, b = (generator.normal(size=shape).astype(np.float32) for shape in shapes)
    assert_same(run_node("Sub", a, b), a - b, 0, 0)


@pytest.mark.parametrize("seed", range(12))
def test_three_operands_of_two_types_in_random_shapes(seed):
    generator = np.random.default_rng(seed)
    shape = [*generator.choice([2, 5, 7], 3), generator.choice([199, 200])]
    drawn = [generator.integers(-9, 9, np.where(generator.random(4) < 0.3, 1, shape)) for _ in range(3)]
    dtype = [np.float32, np.int8, np.int64][seed % 3]
    condition, x, y = drawn[0] > 0, drawn[1].astype(dtype), drawn[2].astype(dtype)
    assert_same(run_node("Where", condition, x, y), np.where(condition, x, y), 0, 0)


@pytest.mark.parametrize("op", ["Sin", "Erf", "Atan"])
def test_a_value_does_not_depend_on_the_size_of_its_tensor(op):
    x = np.random.default_rng(0).normal(0, 3, 5001).astype(np.float32)
    assert_same(run_node(op, x)[-99:], run_node(op, x[-99:]), 1e-6, 0)
