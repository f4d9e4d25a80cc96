import numpy as np
import pytest

from onnxscope.errors import NodeError
from tests.support.graphs import assert_same, check_node, ramp, run_node


def geometries(count):
    """Inputs with many ties, and settings under which every window holds an element."""
    rng = np.random.default_rng(0)
    for i in range(count):
        rank = i % 3 + 1
        kernel, dilations = rng.integers(1, 4, rank), rng.integers(1, 3, rank)
        sizes = (kernel - 1) * dilations + rng.integers(2, 8, rank)
        settings = {"kernel_shape": kernel, "strides": rng.integers(1, 4, rank)}
        if i % 4:
            settings |= {"dilations": dilations, "pads": rng.integers(0, np.tile(kernel, 2)), "ceil_mode": i % 2}
        else:
            settings |= {"strides": np.minimum(settings["strides"], kernel)}
            settings |= {"auto_pad": rng.choice(["VALID", "SAME_UPPER", "SAME_LOWER"])}
        x = rng.integers(-4, 3, (2, 3, *sizes)).astype(np.float32)
        yield x, {name: np.asarray(value).tolist() for name, value in settings.items()}


@pytest.mark.parametrize(
    ("op", "options"),
    [
        ("MaxPool", {}),
        ("MaxPool", {"outputs": 2}),
        ("MaxPool", {"outputs": 2, "storage_order": 1}),
        ("AveragePool", {}),
        ("AveragePool", {"count_include_pad": 1}),
        ("LpPool", {}),
        ("LpPool", {"p": 1}),
        ("LpPool", {"p": 3}),
    ],
)
def test_pools_in_one_to_three_dimensions(op, options):
    for x, settings in geometries(36):
        check_node(op, x, opset=19, **settings, **options)


def test_four_dimensions():
    x = np.random.default_rng(1).random((1, 2, 4, 4, 4, 4), np.float32)
    blocks, settings = x.reshape(1, 2, *[2] * 8), {"kernel_shape": [2] * 4, "strides": [2] * 4}
    y, indices = run_node("MaxPool", x, outputs=2, **settings)
    assert_same(y, blocks.max((3, 5, 7, 9)))
    assert_same(x.flat[indices], y)
    assert_same(run_node("AveragePool", x, **settings), blocks.mean((3, 5, 7, 9)))


def test_what_ceil_mode_adds_is_not_counted_as_padding():
    y = run_node("AveragePool", ramp(1, 1, 5) + 1, kernel_shape=[2], strides=[2], ceil_mode=1, count_include_pad=1)
    assert_same(y, np.array([[[1.5, 3.5, 5]]], np.float32))


@pytest.mark.parametrize("op", ["MaxPool", "AveragePool"])
def test_output_sizes_follow_shape_inference(op):
    check_node(op, ramp(1, 1, 2), kernel_shape=[3], strides=[2])
    check_node(op, ramp(1, 1, 5), kernel_shape=[2], strides=[2], auto_pad="VALID", ceil_mode=1)


def test_same_padding_allows_for_dilation():
    y = run_node("MaxPool", ramp(1, 1, 5), kernel_shape=[2], dilations=[3], auto_pad="SAME_UPPER")
    assert y.tolist() == [[[2, 3, 4, 2, 3]]]


def test_nan_and_inf_pass_on():
    x = np.array([[[1, np.nan, 2, -np.inf, -np.inf, np.inf]]], np.float32)
    y, indices = run_node("MaxPool", x, kernel_shape=[2], outputs=2)
    assert_same(y, np.maximum(x[..., 1:], x[..., :-1]))
    assert indices.tolist() == [[[1, 1, 2, 3, 5]]]
    with np.errstate(all="ignore"):
        assert_same(run_node("AveragePool", x, kernel_shape=[2]), (x[..., 1:] + x[..., :-1]) / 2)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.float64])
def test_max_pool_of_other_types(dtype):
    x = np.random.default_rng(2).integers(-128, 0, (1, 2, 5, 4)).astype(dtype)
    check_node("MaxPool", x, kernel_shape=[3, 2], pads=[1, 1, 1, 1], outputs=2)


def test_an_empty_batch():
    for op in ("MaxPool", "AveragePool", "LpPool"):
        assert run_node(op, ramp(0, 2, 5, 5), kernel_shape=[2, 3]).shape == (0, 2, 4, 3)


def test_a_window_of_a_million_elements():
    x = np.random.default_rng(3).random((1, 1, 1_000_001), np.float32)
    x[..., -1] = 1000
    halves = np.stack([x[..., :-1], x[..., 1:]], 2)
    assert_same(run_node("AveragePool", x, kernel_shape=[1_000_000]), halves.mean(3))
    y, indices = run_node("MaxPool", x, kernel_shape=[1_000_000], outputs=2)
    assert_same(y, halves.max(3))
    assert_same(indices, halves.argmax(3) + np.arange(2))


@pytest.mark.parametrize("shape", [(2, 3, 1), (2, 3, 17, 19), (1, 2, 3, 4, 5)])
def test_global_pools(shape):
    x = np.random.default_rng(4).normal(size=shape).astype(np.float32)
    check_node("GlobalAveragePool", x)
    check_node("GlobalMaxPool", x)
    check_node("GlobalLpPool", x)
    check_node("GlobalLpPool", x, p=3)


def test_max_unpool_puts_the_maxima_back():
    x = np.random.default_rng(5).normal(size=(2, 3, 7, 5)).astype(np.float32)
    settings = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 1, 1, 1]}
    y, indices = run_node("MaxPool", x, outputs=2, **settings)
    expected = np.where(np.isin(ramp(*x.shape), indices), x, 0)
    assert_same(run_node("MaxUnpool", y, indices, **settings), expected)
    assert_same(run_node("MaxUnpool", y, indices, x.shape, kernel_shape=[2, 2]), expected)


def test_max_unpool_lets_the_last_of_equal_indices_win():
    y = run_node("MaxUnpool", ramp(1, 1, 999), np.ones((1, 1, 999), np.int64), [1, 1, 3], kernel_shape=[2])
    assert y.tolist() == [[[0, 998, 0]]]


@pytest.mark.parametrize("index", [-1, 2, 2**32])
def test_max_unpool_refuses_an_index_out_of_range(index):
    with pytest.raises(NodeError, match="out of range"):
        run_node("MaxUnpool", ramp(1, 1, 1), [[[index]]], kernel_shape=[2])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"kernel_shape": [2, 2]}, "do not all fit"),
        ({"kernel_shape": [2], "strides": [0]}, "must be positive"),
        ({"kernel_shape": [9]}, "larger than axis 2"),
        ({"kernel_shape": [2], "auto_pad": "SAME"}, "auto_pad"),
    ],
)
def test_bad_geometry_is_an_error(settings, message):
    with pytest.raises(NodeError, match=message):
        run_node("MaxPool", ramp(1, 1, 5), **settings)
