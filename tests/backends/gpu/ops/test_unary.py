import math

import ml_dtypes
import numpy as np
import pytest

from onnxscope.errors import NodeError
from tests.support.graphs import assert_same, run_node
from tests.support.samples import assert_within, floats, integers

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

# The function in numpy, and the epsilons allowed.
FUNCTIONS = {
    "Abs": (np.abs, 0),
    "Acos": (np.arccos, 6),
    "Acosh": (np.arccosh, 4),
    "Asin": (np.arcsin, 6),
    "Asinh": (np.arcsinh, 4),
    "Atan": (np.arctan, 6),
    "Atanh": (np.arctanh, 4),
    "Ceil": (np.ceil, 0),
    "Cos": (np.cos, 6),
    "Cosh": (np.cosh, 4),
    "Erf": (np.vectorize(math.erf), 4),
    "Exp": (np.exp, 2),
    "Expm1": (np.expm1, 4),
    "Floor": (np.floor, 0),
    "Log": (np.log, 2),
    "Log1p": (np.log1p, 4),
    "Neg": (np.negative, 0),
    "Reciprocal": (np.reciprocal, 1),
    "Round": (np.rint, 0),
    "Sign": (np.sign, 0),
    "Sin": (np.sin, 6),
    "Sinh": (np.sinh, 4),
    "Sqrt": (np.sqrt, 1),
    "Tan": (np.tan, 8),
    "Tanh": (np.tanh, 4),
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("op", FUNCTIONS)
def test_is_accurate_over_the_whole_range(op, dtype):
    function, ulps = FUNCTIONS[op]
    near_one = 1 + np.outer([-1, 1], 2.0 ** -np.arange(1, 53)).ravel()
    near_overflow = [88.7, 89.4, -87.3, 709.7, 710.4, -708.3]
    x = np.concatenate(
        [floats(dtype), near_one, -near_one, near_overflow, np.pi / 2 * np.arange(9), [1e5]], dtype=dtype
    )
    assert_within(run_node(op, x, opset=29), function(x.astype(np.float64)), dtype, ulps)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("op", ["Exp", "Log", "Sin", "Sqrt", "Tanh"])
def test_narrow_floats_are_computed_wide(op, dtype):
    x = floats(dtype)
    assert_within(run_node(op, x, opset=22), FUNCTIONS[op][0](x.astype(np.float64)), dtype, 1)


@pytest.mark.parametrize("op", ["Asin", "Asinh", "Atan", "Atanh", "Erf", "Expm1", "Log1p", "Sin", "Sqrt", "Tanh"])
def test_keeps_the_sign_of_zero(op):
    assert np.signbit(run_node(op, np.float32([0.0, -0.0]), opset=29)).tolist() == [False, True]


def test_exact_cases_are_exact():
    whole = np.arange(4000, dtype=np.float32)
    assert_same(run_node("Sqrt", whole * whole), whole, 0, 0)
    assert run_node("Tanh", np.float32([1000, -1000])).tolist() == [1, -1]
    assert run_node("Exp", np.float32(0)) == 1
    assert run_node("Log", np.float32(1)) == 0


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.int64, np.uint8, np.uint64])
@pytest.mark.parametrize("op", ["Abs", "Neg", "Sign"])
def test_integers_wrap(op, dtype):
    x = integers(dtype)
    assert_same(run_node(op, x), FUNCTIONS[op][0](x))


@pytest.mark.parametrize("shape", [(), (0,), (3, 0, 2), (1, 2, 1, 2, 1, 2, 1, 3)])
def test_any_shape(shape):
    x = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    assert_same(run_node("Exp", x), np.exp(x))


@pytest.mark.parametrize("dtype", [np.int32, bool, ml_dtypes.float8_e5m2])
def test_refuses_a_type_that_it_does_not_take(dtype):
    with pytest.raises(NodeError, match=f"does not take {np.dtype(dtype).name}"):
        run_node("Sqrt", np.ones(2, dtype))
