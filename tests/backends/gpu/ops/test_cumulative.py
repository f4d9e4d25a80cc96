import itertools

import numpy as np
import onnx
import pytest

from tests.support.graphs import assert_same, check_node, run_node

DIRECTIONS = [{"exclusive": e, "reverse": r} for e, r in itertools.product((0, 1), repeat=2)]


@pytest.mark.parametrize("direction", DIRECTIONS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_short_axis_rounds_exactly_as_on_the_cpu(direction, dtype):
    rng = np.random.default_rng(0)
    for shape, axis in [((1,), 0), ((3, 5001), -1), ((7, 3, 5), 0), ((2, 131, 3), 1), ((2, 0, 3), 1)]:
        check_node("CumSum", rng.normal(size=shape).astype(dtype), axis, rtol=0, atol=0, **direction)


@pytest.mark.parametrize("direction", DIRECTIONS)
def test_a_long_axis_of_int64_is_exact(direction):
    check_node("CumSum", np.random.default_rng(1).integers(-(2**45), 2**45, (2, 70_001, 3)), 1, **direction)


def test_a_million_elements():
    x = np.random.default_rng(2).random(1_000_003, np.float32)
    assert_same(run_node("CumSum", x, 0), x.cumsum(dtype=np.float64).astype(np.float32), rtol=2e-6)


def test_nan_and_inf_reach_only_what_follows():
    x = np.array([[1, np.inf, 2, -np.inf, 3], [1, 2, np.nan, 3, 4]], np.float32)
    for direction in DIRECTIONS:
        check_node("CumSum", x, 1, **direction)


def test_products():
    x = np.random.default_rng(3).uniform(0.99, 1.01, (2, 20_001))
    assert_same(run_node("CumProd", x, 1, opset=26), x.cumprod(1), rtol=1e-12)
    assert run_node("CumProd", [2, 3, 2**40], 0, opset=26, exclusive=1, reverse=1).tolist() == [3 * 2**40, 2**40, 1]


@pytest.mark.skipif(not onnx.defs.has("LogCumSumExp"), reason="this onnx is older than the operator")
@pytest.mark.parametrize(("dtype", "rtol"), [(np.float32, 1e-5), (np.float64, 1e-13)])
def test_log_cum_sum_exp(dtype, rtol):
    x = np.random.default_rng(4).normal(200, 3, (3, 1001)).astype(dtype)
    x[0, :300], x[1, [500, 501]], x[1, 900] = -np.inf, np.inf, np.nan
    with np.errstate(all="ignore"):
        expected = np.logaddexp.accumulate(x.astype(np.float64), 1).astype(dtype)
    assert_same(run_node("LogCumSumExp", x, opset=29, axis=1), expected, rtol)
