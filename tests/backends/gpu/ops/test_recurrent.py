import numpy as np
import pytest

from onnxscope.errors import NodeError
from tests.support.graphs import assert_same, check_node, on_onnxruntime, on_reference, one_node, run_node
from tests.support.products import either_kernel, normal  # noqa: F401

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
VARIANTS = [("RNN", {}), ("GRU", {}), ("GRU", {"linear_before_reset": 1}), ("LSTM", {}), ("LSTM", {"input_forget": 1})]


def node(op, direction="bidirectional", hidden=5, dtype=np.float32):
    """Every input of a layer over six steps of three sequences, and its attributes."""
    rng, ways, width = np.random.default_rng(0), 1 + (direction == "bidirectional"), GATES[op] * hidden
    shapes = [(6, 3, 7), (ways, width, 7), (ways, width, hidden), (ways, 2 * width), (ways, 3, hidden)]
    shapes += [(ways, 3, hidden), (ways, 3 * hidden)] * (op == "LSTM")
    inputs = [normal(rng, *shape, dtype=dtype) / 2 for shape in shapes]
    inputs.insert(4, np.array([6, 2, 5], np.int32))
    return inputs, {"direction": direction, "hidden_size": hidden, "outputs": 2 + (op == "LSTM"), "opset": 14}


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(("op", "variant"), VARIANTS, ids=str)
def test_with_all_inputs_and_with_the_fewest(op, variant, direction):
    inputs, settings = node(op, direction)
    check_node(op, *inputs, **settings, **variant, clip=0.9, atol=1e-5)
    check_node(op, *inputs[:3], **settings | {"opset": 7, "outputs": 1}, **variant, atol=1e-5)


@pytest.mark.usefixtures("either_kernel")
def test_a_wide_layer():
    inputs, settings = node("LSTM", hidden=128)
    inputs[2] /= 8
    check_node("LSTM", *inputs, **settings, atol=1e-5)


@pytest.mark.parametrize("op", GATES)
def test_batch_first_layout(op):
    inputs, settings = node(op)
    y, *states = on_onnxruntime(*one_node(op, *inputs, **settings))
    turned = [value.swapaxes(0, 1) if position in (0, 5, 6) else value for position, value in enumerate(inputs)]
    expected = [y.transpose(2, 0, 1, 3), *(state.swapaxes(0, 1) for state in states)]
    for pair in zip(run_node(op, *turned, layout=1, **settings), expected, strict=True):
        assert_same(*pair, atol=1e-5)


@pytest.mark.parametrize(
    ("activations", "alpha", "beta"),
    [
        (["HardSigmoid", "LeakyRelu", "Softsign", "Sigmoid", "Elu", "ScaledTanh"], [0.3, 0.1, 0.7, 1.5], [0.4, 0.6]),
        (["Sigmoid", "ThresholdedRelu", "Affine", "Sigmoid", "Softplus", "Relu"], [0.2, 0.5], [0.1]),
    ],
)
def test_activations(activations, alpha, beta):
    inputs, settings = node("LSTM")
    settings |= {"activations": activations, "activation_alpha": alpha, "activation_beta": beta}
    check_node("LSTM", *inputs, **settings, atol=1e-5)


def test_an_empty_sequence():
    inputs, settings = node("LSTM")
    inputs[4][1] = 0
    check_node("LSTM", *inputs, **settings, atol=1e-5)


def test_nan_spreads_along_its_own_sequence():
    inputs, settings = node("GRU", "forward")
    inputs[0][3, 2, 0] = np.nan
    spread = np.zeros((6, 1, 3, 5), bool)
    spread[3:, :, 2] = True
    assert_same(np.isnan(run_node("GRU", *inputs[:3], **settings, clip=1.0)[0]), spread)


def test_doubles():
    inputs, settings = node("LSTM", "forward", dtype=np.float64)
    check_node("LSTM", *inputs[:4], **settings | {"outputs": 2}, oracle=on_reference, rtol=1e-12, atol=1e-14)


@pytest.mark.parametrize(
    ("position", "value", "reason"),
    [
        (4, np.array([6, 7, 1], np.int32), "sequence_lens must be from 0 to 6"),
        (1, np.ones((2, 5, 3), np.float32), "W must have the shape 2×5×7"),
    ],
)
def test_invalid_inputs(position, value, reason):
    inputs, settings = node("RNN")
    inputs[position] = value
    with pytest.raises(NodeError, match=reason):
        run_node("RNN", *inputs, **settings)
