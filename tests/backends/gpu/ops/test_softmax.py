import numpy as np
import pytest

from onnxscope.errors import NodeError
from tests.support.graphs import assert_same, check_node, on_reference, run_node


def log_softmax(x):
    with np.errstate(all="ignore"):
        shifted = x.astype(np.float64) - x.max(-1, keepdims=True)
        return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


@pytest.mark.parametrize("op", ["Softmax", "LogSoftmax", "Hardmax"])
@pytest.mark.parametrize("opset", [11, 13])
def test_every_axis(op, opset):
    rng = np.random.default_rng(0)
    for shape in [(1,), (5, 131), (3, 1, 7), (2, 0, 3), (2, 3, 4, 5)]:
        x = rng.integers(-20, 20, shape).astype(np.float32) / 2
        for axis in range(-1, len(shape) - 1):
            check_node(op, x, opset=opset, axis=axis)


def test_the_default_axis_changed_with_opset_13():
    x = np.zeros((2, 3, 4), np.float32)
    assert_same(run_node("Softmax", x, opset=11), x + 1 / 12)
    assert_same(run_node("Softmax", x, opset=13), x + 1 / 4)


@pytest.mark.parametrize(("dtype", "rtol"), [(np.float16, 1e-3), (np.float32, 1e-5), (np.float64, 1e-13)])
def test_masks_nan_and_inf(dtype, rtol):
    low = np.finfo(dtype).min
    rows = [[1, 2, -np.inf], [low, low, low], [0, low, 1], [-np.inf] * 3, [1, np.nan, 2], [1, np.inf, 2], [6e4, 6e4, 0]]
    x = np.array(rows, dtype)
    assert_same(run_node("Softmax", x), np.exp(log_softmax(x)).astype(dtype), rtol, atol=0)
    assert_same(run_node("LogSoftmax", x), log_softmax(x).astype(dtype), rtol, atol=0)


def test_a_log_probability_near_zero_keeps_its_digits():
    y = run_node("LogSoftmax", np.array([0, 25], np.float32))
    assert_same(y, np.array([-25, -np.exp(-25)], np.float32), atol=0)


def test_a_million_elements():
    x = np.random.default_rng(1).normal(size=1_000_003).astype(np.float32)
    assert_same(run_node("Softmax", x), np.exp(log_softmax(x)).astype(np.float32), atol=0)


@pytest.mark.parametrize("op", ["NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"])
@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
def test_losses(op, reduction):
    rng = np.random.default_rng(2)
    for shape in [(7, 5), (3, 5, 67), (2, 5, 3, 4)]:
        x, weight = rng.normal(-2, 1, shape).astype(np.float32), rng.random(5, np.float32)
        target = rng.integers(0, 5, (shape[0], *shape[2:]))
        check_node(op, x, target, reduction=reduction)
        target.flat[::3] = -100
        check_node(op, x, target, weight, reduction=reduction, ignore_index=-100, oracle=on_reference)


@pytest.mark.parametrize("label", [-1, 3, 2**32])
def test_a_target_that_is_no_class_is_an_error(label):
    with pytest.raises(NodeError, match="not one of its 3 classes"):
        run_node("NegativeLogLikelihoodLoss", np.ones((1, 3), np.float32), [label])
