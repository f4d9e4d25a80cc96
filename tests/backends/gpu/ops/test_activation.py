import math

import numpy as np
import pytest

import onnxscope
from onnxscope.errors import NodeError
from tests.support.graphs import assert_same, check_node, one_node, ramp, run_node
from tests.support.samples import SPECIALS, assert_within, floats, integers

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def gelu(x):
    return 0.5 * x * np.vectorize(math.erfc)(-x / math.sqrt(2))


# The attributes are exact in float32.
DEFINITIONS = [
    ("Celu", {"alpha": 2.0}, lambda x: np.maximum(0, x) + np.minimum(0, 2 * np.expm1(x / 2))),
    ("Elu", {"alpha": 0.75}, lambda x: np.where(x < 0, 0.75 * np.expm1(x), x)),
    ("Gelu", {}, gelu),
    ("Gelu", {"approximate": "tanh"}, lambda x: x * sigmoid(2 * math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))),
    ("HardSigmoid", {"alpha": 0.25, "beta": 0.5}, lambda x: np.clip(x / 4 + 0.5, 0, 1)),
    ("LeakyRelu", {"alpha": 0.125}, lambda x: np.where(x < 0, x / 8, x)),
    ("Mish", {}, lambda x: x * np.tanh(np.logaddexp(0, x))),
    ("Relu", {}, lambda x: np.maximum(x, 0)),
    ("Selu", {"alpha": 1.5, "gamma": 0.5}, lambda x: 0.5 * np.where(x > 0, x, 1.5 * np.expm1(x))),
    ("Shrink", {"bias": 0.25, "lambd": 1.0}, lambda x: np.where(x < -1, x + 0.25, np.where(x > 1, x - 0.25, 0))),
    ("Sigmoid", {}, sigmoid),
    ("Softplus", {}, lambda x: np.logaddexp(0, x)),
    ("Softsign", {}, lambda x: x / (1 + np.abs(x))),
    ("Swish", {"alpha": 0.5}, lambda x: x * sigmoid(x / 2)),
    ("ThresholdedRelu", {"alpha": 2.0}, lambda x: np.where(x > 2, x, 0)),
]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("op", "attributes", "definition"), DEFINITIONS)
def test_keeps_relative_accuracy_into_the_tails(op, attributes, definition, dtype):
    x = floats(dtype)
    # Past these a factor is denormal, or for Gelu, which magnifies its argument's rounding by x², too ill-conditioned.
    tail, ulps = (-8, 128) if op == "Gelu" else (-80, 8)
    x = x[~((x < tail) & (x > -2000))]
    assert_within(run_node(op, x, opset=28, **attributes), definition(x.astype(np.float64)), dtype, ulps)


@pytest.mark.parametrize(
    "op", ["Celu", "Elu", "HardSigmoid", "HardSwish", "LeakyRelu", "Selu", "Shrink", "ThresholdedRelu"]
)
def test_defaults_are_onnxruntimes(op):
    check_node(op, np.linspace(-8, 8, 257, dtype=np.float32))


def test_hard_swish_passes_nan_on():
    x = np.float32(SPECIALS)
    assert_same(run_node("HardSwish", x), x * np.clip(x / 6 + 0.5, 0, 1))


def test_gated_activations():
    gate, value = np.random.default_rng(0).normal(size=(2, 3, 7)).astype(np.float32)
    assert_same(run_node("SwiGLU", gate, value, alpha=2.0, opset=28), gate * sigmoid(2 * gate) * value)
    assert_same(run_node("GeGLU", gate, value, opset=29), np.float32(gelu(gate) * value))
    with pytest.raises(NodeError, match="one shape"):
        run_node("SwiGLU", gate, value[0], opset=28)


@pytest.mark.parametrize("dtype", [np.int8, np.int64])
def test_integer_activations_are_exact(dtype):
    x = integers(dtype)
    assert_same(run_node("Relu", x), np.maximum(x, 0))
    assert_same(run_node("PRelu", x, dtype(3)), np.where(x < 0, x * 3, x))
    assert_same(run_node("Shrink", x, bias=1.0, lambd=1.5), np.where(x < -1, x + 1, np.where(x > 1, x - 1, 0)))


def test_prelu_broadcasts_only_its_slope():
    x = np.float32(SPECIALS).reshape(2, 4, 2)
    check_node("PRelu", x, np.float32([[0], [0.5], [-2], [1]]))
    with pytest.raises(NodeError, match="does not broadcast"):
        run_node("PRelu", x[0], x)


def test_an_unknown_approximation_is_refused():
    with pytest.raises(NodeError, match="not one of none, tanh"):
        run_node("Gelu", ramp(2), approximate="fast", opset=20)


@pytest.mark.parametrize(
    ("inputs", "settings", "mask"),
    [
        ((), {"opset": 7, "ratio": 0.2}, np.float32),
        ((), {"opset": 10}, bool),
        ((np.float32(0.3), False), {"seed": 4}, bool),
        ((np.float32(0), True), {}, bool),
    ],
)
def test_dropout_keeps_everything_at_inference(inputs, settings, mask):
    y, kept = run_node("Dropout", ramp(2, 3), *inputs, outputs=2, **settings)
    assert_same(y, ramp(2, 3))
    assert_same(kept, np.ones((2, 3), mask))


def test_dropout_in_training_falls_back():
    model, feeds = one_node("Dropout", ramp(40), None, True, seed=1)
    with pytest.raises(onnxscope.OnnxscopeError, match="random numbers are drawn on the CPU"):
        onnxscope.run(model, feeds, on="gpu", strict=True)
    assert_same(onnxscope.run(model, feeds, on="gpu")["y0"], onnxscope.run(model, feeds, on="cpu")["y0"])
