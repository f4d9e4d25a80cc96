import numpy as np
import pytest
from ml_dtypes import bfloat16

from onnxscope.errors import NodeError
from tests.support.graphs import assert_same, check_node, run_node

MILLION = 1_000_003
NUMPY = {
    "ReduceL1": lambda x, **how: np.abs(x).sum(**how),
    "ReduceL2": lambda x, **how: np.sqrt((x * x).sum(**how)),
    "ReduceLogSum": lambda x, **how: np.log(x.sum(**how)),
    "ReduceLogSumExp": lambda x, **how: np.log(np.exp(x).sum(**how)),
    "ReduceMax": lambda x, **how: x.max(initial=-np.inf, **how),
    "ReduceMean": lambda x, **how: x.sum(**how) / np.ones_like(x).sum(**how),
    "ReduceMin": lambda x, **how: x.min(initial=np.inf, **how),
    "ReduceProd": np.prod,
    "ReduceSum": np.sum,
    "ReduceSumSquare": lambda x, **how: (x * x).sum(**how),
}


def expected(op, x, axes, keepdims=True):
    with np.errstate(all="ignore"):
        return np.asarray(NUMPY[op](x.astype(np.float64), axis=tuple(axes), keepdims=keepdims)).astype(x.dtype)


@pytest.mark.parametrize("op", NUMPY)
def test_any_axes_of_any_shape(op):
    rng = np.random.default_rng(0)
    for shape in [(), (1,), (131,), (3, 0, 2), (5, 1, 7), (2, 259, 3), (3, 4, 5, 7), (2, 1, 3, 2, 1, 2, 3, 2)]:
        x = rng.uniform(0.9, 1.1, shape).astype(np.float32)
        for keepdims in (0, 1, 0):
            axes = np.flatnonzero(rng.random(x.ndim) < 0.5) - x.ndim * keepdims
            y = run_node(op, x, axes, keepdims=keepdims, noop_with_empty_axes=1)
            assert_same(y, expected(op, x, axes, bool(keepdims)))


@pytest.mark.parametrize("op", NUMPY)
def test_axes_as_an_attribute_or_omitted(op):
    x = np.random.default_rng(1).uniform(-0.5, 2, (3, 4, 5)).astype(np.float32)
    check_node(op, x, opset=11, axes=[-1, 0], keepdims=0)
    check_node(op, x, opset=7)
    check_node(op, x, np.array([], np.int64), opset=18)


@pytest.mark.parametrize("op", NUMPY)
def test_nan_and_inf_pass_on(op):
    values = np.array([1, 0, -2, np.nan, np.inf, -np.inf], np.float32)
    x = np.stack(np.meshgrid(values, values, values), -1).reshape(-1, 3)
    assert_same(run_node(op, x, [1]), expected(op, x, [1]))


@pytest.mark.parametrize("op", ["ReduceL2", "ReduceLogSumExp", "ReduceMean", "ReduceMin"])
def test_float64_is_accurate(op):
    x = np.random.default_rng(2).normal(1, 1, (3, 50))
    assert_same(run_node(op, x, [1]), expected(op, x, [1]), rtol=1e-13, atol=0)


@pytest.mark.parametrize("dtype", [np.float16, bfloat16])
def test_narrow_floats_accumulate_wide(dtype):
    x = np.full(5000, 96, dtype)
    assert_same(run_node("ReduceMean", x), x[:1], rtol=0, atol=0)


@pytest.mark.parametrize("op", ["ReduceSum", "ReduceMean", "ReduceMax", "ReduceL2"])
def test_a_million_elements(op):
    x = np.random.default_rng(3).uniform(0, 1, MILLION).astype(np.float32)
    x[-1] = 50
    assert_same(run_node(op, x), expected(op, x, [0]), rtol=1e-6)


def test_integers_are_exact():
    x = np.array([[2**60 + 1, 2**60 + 4], [-(2**60) - 1, -(2**60) - 4]])
    assert run_node("ReduceSum", x, [1], keepdims=0).tolist() == [2**61 + 5, -(2**61) - 5]
    assert run_node("ReduceL1", x, [1], keepdims=0).tolist() == [2**61 + 5] * 2
    assert run_node("ReduceMean", x, [1], keepdims=0).tolist() == [2**60 + 2, -(2**60) - 2]
    assert run_node("ReduceMax", x, [1], keepdims=0).tolist() == [2**60 + 4, -(2**60) - 1]
    assert run_node("ReduceProd", np.full(39, 3), keepdims=0) == 3**39
    assert run_node("ReduceMin", np.array([2**64 - 1, 2**63 + 1], np.uint64), keepdims=0) == 2**63 + 1


def test_integers_do_not_overflow_on_the_way_to_a_result_that_fits():
    assert_same(run_node("ReduceMean", np.full(3, 2**31 - 1, np.int32)), np.array([2**31 - 1], np.int32))
    assert_same(run_node("ReduceL2", np.array([300_000, -400_000], np.int32)), np.array([500_000], np.int32))


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int32, np.int64, np.bool_])
def test_the_extremes_of_nothing_are_the_limits_of_the_type(dtype):
    low, high = (False, True) if dtype is np.bool_ else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    assert_same(run_node("ReduceMax", np.empty(0, dtype), opset=20), np.array([low], dtype))
    assert_same(run_node("ReduceMin", np.empty(0, dtype), opset=20), np.array([high], dtype))


def test_log_sum_exp_neither_overflows_nor_loses_a_tiny_result():
    x = np.array([[1000, 1000], [-1000, -1000], [0, -30]], np.float32)
    assert_same(run_node("ReduceLogSumExp", x, [1], keepdims=0), np.logaddexp(*x.T), atol=0)


@pytest.mark.parametrize(("op", "find"), [("ArgMax", np.argmax), ("ArgMin", np.argmin)])
@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_arg_breaks_ties_by_position(op, find, dtype):
    rng = np.random.default_rng(4)
    x = rng.integers(-3, 3, (4, 301, 3)).astype(dtype)
    if dtype is np.float32:
        x.flat[rng.integers(x.size, size=30)] = rng.choice([np.nan, np.inf, -np.inf], 30)
    else:
        x += 2**60
    for axis in (0, 1, -1):
        assert_same(run_node(op, x, axis=axis), find(x, axis, keepdims=True))
        last = x.shape[axis] - 1 - find(np.flip(x, axis), axis)
        assert_same(run_node(op, x, axis=axis, keepdims=0, select_last_index=1), last)


def test_arg_of_a_million_elements():
    x = np.zeros(MILLION, np.float32)
    x[[777_777, 999_999]] = 1
    assert run_node("ArgMax", x, keepdims=0) == 777_777


def test_bad_axes_are_errors():
    with pytest.raises(NodeError, match="axis 2 is out of range"):
        run_node("ReduceSum", np.ones((2, 2), np.float32), [2])
    with pytest.raises(NodeError, match="axis 0 is empty"):
        run_node("ArgMax", np.ones((0, 2), np.float32))
