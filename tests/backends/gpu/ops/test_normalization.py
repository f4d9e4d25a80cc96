import numpy as np
import pytest

from onnxscope.errors import NodeError
from tests.support.graphs import assert_same, check_node, on_reference, run_node

SHAPES = [(2, 6, 1), (3, 6, 131), (2, 6, 5, 3), (1, 6, 2, 3, 5)]


def randoms(*shapes, dtype=np.float32):
    rng = np.random.default_rng(0)
    return [rng.uniform(0.5, 2, shape).astype(dtype) for shape in shapes]


def standardized(x, axis, epsilon=1e-5):
    x = x.astype(np.float64)
    with np.errstate(all="ignore"):
        return (x - x.mean(axis, keepdims=True)) / np.sqrt(x.var(axis, keepdims=True) + np.float32(epsilon))


@pytest.mark.parametrize("shape", [(5, 6), (0, 6, 2), *SHAPES])
def test_batch_normalization(shape):
    for opset in (7, 11, 15):
        check_node("BatchNormalization", *randoms(shape, 6, 6, 6, 6), opset=opset, epsilon=0.01, momentum=0.5)


def test_batch_normalization_with_statistics_for_every_place():
    check_node("BatchNormalization", *randoms((2, 3, 4, 5), *[(3, 4, 5)] * 4), opset=7, spatial=0)


@pytest.mark.parametrize("shape", SHAPES[1:])
def test_batch_normalization_in_training(shape):
    inputs = randoms(shape, 6, 6, 6, 6)
    on = {"opset": 15, "outputs": 3, "momentum": 0.8}
    check_node("BatchNormalization", *inputs, training_mode=1, oracle=on_reference, **on)
    results = run_node("BatchNormalization", *inputs, training_mode=1, **on)
    for old, new in zip(run_node("BatchNormalization", *inputs, **on | {"opset": 9}), results, strict=True):
        assert_same(old, new)


def test_batch_normalization_with_parameters_of_other_types():
    (x,), parameters = randoms((2, 3, 4), dtype=np.float16), randoms(3, 3, 3, 3)
    check_node("BatchNormalization", x, *parameters, opset=15, oracle=on_reference, rtol=1e-3)


@pytest.mark.parametrize("shape", SHAPES)
def test_instance_and_group_normalization(shape):
    x, scale, bias = randoms(shape, 6, 6)
    check_node("InstanceNormalization", x, scale, bias, epsilon=0.1, atol=1e-5)
    check_node("GroupNormalization", x, scale, bias, opset=21, num_groups=2, atol=1e-5)
    by_group = standardized(x.reshape(len(x), 2, -1), 2) * scale[:2, None] + bias[:2, None]
    y = run_node("GroupNormalization", x, scale[:2], bias[:2], opset=18, num_groups=2)
    assert_same(y, by_group.reshape(shape).astype(np.float32))


@pytest.mark.parametrize("shape", SHAPES[1:])
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_layer_and_rms_normalization(shape, axis):
    x, scale, bias = randoms(shape, shape[axis:], shape[-1])
    check_node("LayerNormalization", x, scale, bias, axis=axis, outputs=3, oracle=on_reference, atol=1e-5)
    check_node("LayerNormalization", x, scale, axis=axis, epsilon=0.1, atol=1e-5)
    check_node("RMSNormalization", x, scale, opset=23, axis=axis)


def test_data_far_from_zero():
    x = np.random.default_rng(1).normal(4000, 1, (3, 777)).astype(np.float32)
    x[0] = 1000.1
    y = run_node("LayerNormalization", x, np.ones(777, np.float32))
    assert not y[0].any()
    # Half a unit in the last place of the mean.
    assert_same(y, standardized(x, 1).astype(np.float32), atol=1.3e-4)


def test_nan_and_inf_spoil_only_their_own_row():
    x = np.array([[1, 2, 4], [1, np.nan, 4], [np.inf, 2, 4]], np.float32)
    y, centre, _ = run_node("LayerNormalization", x, np.ones(3, np.float32), outputs=3)
    assert_same(y, standardized(x, 1).astype(np.float32))
    assert_same(centre, x.mean(1, keepdims=True))


def test_float64_is_accurate():
    x, scale = randoms((3, 50), 50, dtype=np.float64)
    assert_same(run_node("LayerNormalization", x, scale), standardized(x, 1) * scale, rtol=0, atol=1e-13)


def test_a_million_elements():
    x, scale, bias = randoms((1, 1, 1_000_003), 1, 1)
    assert_same(run_node("InstanceNormalization", x, scale, bias), (standardized(x, 2) * scale + bias).astype("f"))


@pytest.mark.parametrize("axes", [None, [1], [-1, 0]])
def test_mean_variance_normalization(axes):
    (x,) = randoms((3, 6, 5, 7))
    y = run_node("MeanVarianceNormalization", x, axes=axes)
    assert_same(y, standardized(x, tuple(axes or (0, 2, 3)), 0).astype(np.float32))


@pytest.mark.parametrize("p", [1, 2])
def test_lp_normalization(p):
    for axis, x in enumerate(randoms(*SHAPES)):
        check_node("LpNormalization", x - 1, axis=axis, p=p)
    x = np.array([[3e-30, -4e-30], [1.5e38, -2e38], [np.nan, 1], [np.inf, 1], [0, 0]], np.float32)
    unit = np.array([3, -4]) / (7 if p == 1 else 5)
    expected = np.array([unit, unit, [np.nan, np.nan], [np.nan, 0], [0, 0]], np.float32)
    assert_same(run_node("LpNormalization", x, p=p), expected)


@pytest.mark.parametrize("size", [1, 2, 5, 9])
def test_lrn(size):
    for x in randoms(*SHAPES):
        sums = [(x[:, max(0, c - (size - 1) // 2) : c + size // 2 + 1] ** 2).sum(1) for c in range(x.shape[1])]
        y = run_node("LRN", x, size=size, alpha=0.3, beta=0.6, bias=1.5)
        assert_same(y, x / (1.5 + 0.3 / size * np.stack(sums, 1)) ** 0.6)


@pytest.mark.parametrize(
    ("op", "shapes", "settings", "message"),
    [
        ("BatchNormalization", [(2, 3, 4), 3, 3, 3, 2], {}, "2 elements where 3"),
        ("GroupNormalization", [(2, 3, 4), 3, 3], {"num_groups": 2, "opset": 21}, "do not divide"),
        ("InstanceNormalization", [3, 3, 3], {}, "no channel axis"),
        ("LayerNormalization", [(1, 4), (3, 4)], {}, "does not broadcast"),
        ("LpNormalization", [3], {"p": 3}, "not 1 or 2"),
    ],
)
def test_bad_nodes_are_errors(op, shapes, settings, message):
    with pytest.raises(NodeError, match=message):
        run_node(op, *randoms(*shapes), **settings)
