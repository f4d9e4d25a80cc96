from functools import reduce

import ml_dtypes
import numpy as np
import pytest

from onnxscope.errors import NodeError
from tests.support.graphs import assert_same, check_node, run_node
from tests.support.samples import assert_within, floats, integers, pairs

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

INTEGERS = [np.int8, np.uint16, np.int32, np.uint32, np.int64, np.uint64]
EXACT = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Max": np.maximum, "Min": np.minimum}


def wrapped(numbers, dtype):
    return np.array([n % 2**64 for n in numbers], np.uint64).astype(dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("op", [*EXACT, "Div"])
def test_floats_are_correctly_rounded(op, dtype):
    a, b = pairs(dtype)
    ulps = int(op == "Div" and dtype == np.float64)  # The driver's own division.
    assert_within(run_node(op, a, b), EXACT.get(op, np.divide)(a, b), dtype, ulps)


@pytest.mark.parametrize("dtype", INTEGERS)
@pytest.mark.parametrize("op", EXACT)
def test_integers_are_exact_and_wrap(op, dtype):
    a, b = pairs(dtype)
    assert_same(run_node(op, a, b), EXACT[op](a, b))


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_division(dtype):
    a, b = pairs(dtype)
    a, b = a[b != 0], b[b != 0]
    both = list(zip(a.tolist(), b.tolist(), strict=True))
    quotients = [abs(x) // abs(y) * (1 if (x < 0) == (y < 0) else -1) for x, y in both]
    assert_same(run_node("Div", a, b), wrapped(quotients, dtype))
    assert_same(run_node("Mod", a, b), wrapped([x % y for x, y in both], dtype))
    assert_same(run_node("Mod", a, b, fmod=1), a - wrapped(quotients, dtype) * b)


@pytest.mark.parametrize("dtype", [np.int32, np.uint64])
@pytest.mark.parametrize("op", ["Div", "Mod"])
def test_dividing_an_integer_by_zero_is_an_error(op, dtype):
    with pytest.raises(NodeError, match="by zero"):
        run_node(op, np.array([1, 2], dtype), np.array([1, 0], dtype))
    assert run_node(op, np.zeros(0, dtype), np.zeros(1, dtype)).shape == (0,)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.float16])
@pytest.mark.parametrize(("fmod", "function"), [(0, np.mod), (1, np.fmod)])
def test_float_remainders_are_exact(fmod, function, dtype):
    a, b = pairs(dtype)
    y, expected = run_node("Mod", a, b, fmod=fmod, opset=28), function(a, b)
    assert_within(y, expected, dtype, 0)
    assert_same(np.signbit(y[expected == 0]), np.signbit(expected[expected == 0]))


@pytest.mark.parametrize(
    ("base", "exponent"),
    [(np.float32, np.float32), (np.float64, np.float64), (np.float16, np.float32), (np.float32, np.int64)],
)
def test_pow_of_floats(base, exponent):
    a, b = pairs(base, exponent)
    assert_within(run_node("Pow", a, b), a.astype(np.float64) ** b.astype(np.float64), base, 2)


def test_pow_of_negative_and_zero_bases():
    y = run_node("Pow", np.float32([-2, -2, 0, -2]), np.float32([2, 3, 0, 0.5]))
    assert_same(y, np.float32([4, -8, 1, np.nan]), 0, 0)


@pytest.mark.parametrize("exponent", [2, 3, 0.5, -1])
def test_pow_with_one_exponent(exponent):
    x = floats(np.float32)
    exact = x.astype(np.float64) ** np.full(x.shape, exponent)
    assert_within(run_node("Pow", x, np.float32(exponent)), exact, np.float32, 1)


@pytest.mark.parametrize(("base", "exponent"), [(np.int64, np.int64), (np.int32, np.uint64), (np.int64, np.int8)])
def test_pow_of_integers_is_exact(base, exponent):
    a, b = pairs(base, exponent)
    both = zip(a.tolist(), b.tolist(), strict=True)
    assert_same(
        run_node("Pow", a, b), wrapped([pow(x, y, 2**64) if y >= 0 or abs(x) == 1 else 0 for x, y in both], base)
    )


def test_pow_of_integers_to_float_exponents():
    check_node("Pow", np.arange(1, 400)[:, None], np.float32([0, 0.5, 1, 2, 3, 5, -1]))
    roots = np.arange(1, 5000)[:, None]
    assert_same(run_node("Pow", roots**4, np.float32([0.25, 0.5, 0.75])), roots ** np.array([1, 2, 3]))


@pytest.mark.parametrize("count", [1, 2, 5, 6, 11])
@pytest.mark.parametrize("op", ["Sum", "Mean", "Max", "Min"])
def test_any_number_of_inputs(op, count):
    generator = np.random.default_rng(count)
    inputs = [generator.normal(size=[(3, 5), (5,), ()][i % 3]).astype(np.float32) for i in range(count)]
    expected = reduce(EXACT.get(op, np.add), inputs) / np.float32(count if op == "Mean" else 1)
    assert_same(run_node(op, *inputs), expected, 0, 0)


def test_a_half_precision_mean_does_not_overflow_on_the_way():
    assert run_node("Mean", *[np.float16([60000])] * 7).tolist() == [60000]


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int8, np.int64, np.uint64])
@pytest.mark.parametrize("bounds", [(1, 6), (None, 6), (1, None), (None, None), (6, 1)])
def test_clip(bounds, dtype):
    x = (floats if np.dtype(dtype).kind == "f" else integers)(dtype)
    check_node("Clip", x, *(bound and dtype(bound) for bound in bounds), rtol=0, atol=0)


@pytest.mark.parametrize("bounds", [{}, {"min": -1.5}, {"min": 0.0, "max": 6.0}])
def test_clip_by_attributes(bounds):
    check_node("Clip", floats(np.float32), opset=10, rtol=0, atol=0, **bounds)


@pytest.mark.parametrize(
    ("op", "inputs", "reason"),
    [
        ("Add", (np.float32(1), np.float64(1)), "one type, and are float32 and float64"),
        ("Div", (np.int8(1), np.int32(1)), "one type"),
        ("Max", (*[np.float32(1)] * 6, np.float16(1)), "one type"),
        ("Clip", (np.float32(1), np.int32(1)), "one type"),
        ("Clip", (np.ones(2), np.ones(2)), "must be scalars"),
        ("Mul", (np.ones(2), np.ones(3)), "do not broadcast"),
        ("Add", (True, True), "does not take bool"),
        ("Pow", (np.float32(2), True), "does not take bool"),
    ],
)
def test_refuses_bad_operands(op, inputs, reason):
    with pytest.raises(NodeError, match=reason):
        run_node(op, *inputs)
