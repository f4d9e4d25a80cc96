import ml_dtypes
import numpy as np
import pytest

from onnxscope.errors import NodeError
from tests.support.graphs import assert_same, check_node, run_node
from tests.support.samples import SPECIALS, floats, integers, pairs

COMPARISONS = {
    "Equal": np.equal,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, np.int64, np.uint64])
@pytest.mark.parametrize("op", COMPARISONS)
def test_comparisons(op, dtype):
    a, b = pairs(dtype)
    assert_same(run_node(op, a, b), COMPARISONS[op](a, b))


def test_neighbouring_64_bit_numbers_differ():
    assert not run_node("Equal", np.int64(2**62), np.int64(2**62 + 1))
    assert run_node("Less", 1.0, np.nextafter(1.0, 2))


def test_booleans():
    a, b = np.array([[False], [True]]), np.array([False, True])
    for op in ("And", "Or", "Xor", "Equal"):
        check_node(op, a, b)
    check_node("Not", a)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int64])
def test_bitwise(dtype):
    a, b = pairs(dtype)
    for op, expected in {"BitwiseAnd": a & b, "BitwiseOr": a | b, "BitwiseXor": a ^ b}.items():
        assert_same(run_node(op, a, b), expected)
    assert_same(run_node("BitwiseNot", a), ~a)


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.int32, np.uint32, np.int64, np.uint64])
def test_shifts_by_any_count(dtype):
    x = integers(dtype, 20)[:, None]
    counts = np.concatenate([np.arange(-2, 67).astype(dtype), integers(dtype, 20)])
    assert_same(run_node("BitShift", x, counts, direction="LEFT", opset=28), x << counts)
    assert_same(run_node("BitShift", x, counts, direction="RIGHT", opset=28), x >> counts)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.float16, ml_dtypes.float8_e5m2])
def test_classification(dtype):
    x = np.array(SPECIALS).astype(dtype)
    wide = x.astype(np.float64)
    assert_same(run_node("IsNaN", x, opset=20), np.isnan(wide))
    assert_same(run_node("IsInf", x, opset=20), np.isinf(wide))
    assert_same(run_node("IsInf", x, detect_negative=0, opset=20), wide == np.inf)
    assert_same(run_node("IsInf", x, detect_positive=0, opset=20), wide == -np.inf)


def test_a_nan_with_only_its_lowest_bit_set():
    assert run_node("IsNaN", np.array([0x7FF0_0000_0000_0001], np.uint64).view(np.float64))


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex64, np.complex128])
def test_where_does_not_leak_the_other_side(dtype):
    x = floats(np.float32).astype(dtype)
    condition = np.arange(x.size) % 2 == 0
    assert_same(run_node("Where", condition, x, dtype(np.nan)), np.where(condition, x, dtype(np.nan)), 0, 0)


@pytest.mark.parametrize(
    ("op", "inputs", "reason"),
    [
        ("Less", (np.int32(1), np.int64(1)), "one type"),
        ("And", (1, 1), "does not take int64"),
        ("Where", (1, 2, 3), "must be bool"),
        ("Where", (True, 2, 3.0), "one type"),
        ("IsNaN", (1,), "takes floats"),
        ("BitShift", (np.uint8(1), np.uint8(1)), "direction"),
    ],
)
def test_refuses_bad_operands(op, inputs, reason):
    with pytest.raises(NodeError, match=reason):
        run_node(op, *inputs)
