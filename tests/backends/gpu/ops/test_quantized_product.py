import ml_dtypes
import numpy as np
import pytest
from onnx import helper

import onnxscope
from onnxscope.errors import NodeError
from tests.support.graphs import assert_same, check_node, model_of, on_reference, run_node
from tests.support.products import either_kernel, whole  # noqa: F401

both = pytest.mark.usefixtures("either_kernel")


def codes(rng, dtype, *shape):
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max + 1, shape).astype(dtype)


def scales(rng, *shape):
    return rng.uniform(0.01, 0.02, shape).astype(np.float32)


@both
@pytest.mark.parametrize(("left", "right"), [(np.uint8, np.uint8), (np.uint8, np.int8), (np.int8, np.int8)])
@pytest.mark.parametrize(("rows", "columns"), [((), ()), ((5,), (5,)), ((2, 5, 1), (2, 1, 5))])
def test_matmul_integer(left, right, rows, columns):
    rng = np.random.default_rng(0)
    a, b = codes(rng, left, 2, 5, 37), codes(rng, right, 2, 37, 5)
    a_zero, b_zero = codes(rng, left, *rows), codes(rng, right, *columns)
    centred = a.astype(np.int32) - (a_zero[:, None] if len(rows) == 1 else a_zero)
    assert_same(run_node("MatMulInteger", a, b, a_zero, b_zero), centred @ (b.astype(np.int32) - b_zero))
    assert_same(run_node("MatMulInteger", a, b), a.astype(np.int32) @ b)


@both
def test_sums_past_the_integers_of_float32_are_exact():
    a = np.full((1, 30_001), 255, np.uint8)
    assert run_node("MatMulInteger", a, a.T).item() == 30_001 * 255 * 255


def test_one_weight_with_two_zero_points():
    rng = np.random.default_rng(1)
    feeds, w = {"a": codes(rng, np.uint8, 3, 50)}, codes(rng, np.int8, 50, 40)
    nodes = [helper.make_node("MatMulInteger", ["a", "w", "", zero], [f"y{zero}"]) for zero in "12"]
    model = model_of(nodes, feeds, ["y1", "y2"], {"w": w, "1": np.int8(1), "2": np.int8(2)})
    for zero, y in enumerate(onnxscope.run(model, feeds, strict=True).values(), 1):
        assert_same(y, feeds["a"] @ (w.astype(np.int32) - zero))


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize(("left", "columns"), [((2, 30, 19), ()), ((30, 19), (21,)), ((19,), (21,))])
def test_qlinear_matmul(dtype, left, columns):
    rng = np.random.default_rng(2)
    a = codes(rng, dtype, *left), scales(rng), codes(rng, dtype)
    b = codes(rng, dtype, 19, 21), scales(rng, *columns), codes(rng, dtype, *columns)
    check_node("QLinearMatMul", *a, *b, 5 * scales(rng), codes(rng, dtype), oracle=on_reference)


def test_qlinear_matmul_of_8_bit_floats():
    rng, small, one = np.random.default_rng(3), ml_dtypes.float8_e4m3fn, np.float32(1)
    a, b = whole(rng, 3, 9), whole(rng, 9, 4)
    inputs = a.astype(small), one / 2, small(0), b.astype(np.int8), one, np.int8(1), one, small(0)
    assert_same(run_node("QLinearMatMul", *inputs, opset=21), (a / 2 @ (b - 1)).astype(small), 0, 0)


@both
@pytest.mark.parametrize(("inputs", "group"), [(5, 1), (3, 2), (1, 6)])
def test_convolutions_pad_with_the_zero_point(inputs, group):
    rng = np.random.default_rng(4)
    attributes = {"group": group, "pads": [1, 0, 2, 1], "strides": [2, 1], "dilations": [1, 2]}
    x, x_zero = codes(rng, np.uint8, 2, inputs * group, 9, 8), codes(rng, np.uint8)
    w, w_zero = codes(rng, np.uint8, 6, inputs, 3, 2), codes(rng, np.uint8, 6)
    check_node("ConvInteger", x, w, x_zero, w_zero, oracle=on_reference, **attributes)
    factors = x, scales(rng), x_zero, w, scales(rng, 6), np.full(6, w_zero[0])
    bias = whole(rng, 6, dtype=np.int32, bound=9000)
    check_node("QLinearConv", *factors, 9 * scales(rng), np.uint8(101), bias, **attributes)


def test_a_zero_point_that_does_not_fit():
    a = np.ones((2, 3), np.uint8)
    with pytest.raises(NodeError, match="does not fit 2×3"):
        run_node("MatMulInteger", a, a.T, np.ones((4, 2, 1), np.uint8))
