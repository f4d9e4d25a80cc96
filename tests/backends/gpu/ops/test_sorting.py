import numpy as np
import pytest

from onnxscope.errors import NodeError
from tests.support.graphs import assert_same, check_node, run_node


@pytest.mark.parametrize("largest", [0, 1])
@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_top_k_is_stable(largest, dtype):
    rng = np.random.default_rng(0)
    for shape, axis in [((1,), 0), ((3, 131), -1), ((67, 2, 3), 0), ((2, 16, 3, 2), 1), ((0, 5), 1)]:
        x = rng.integers(-5, 5, shape).astype(dtype) + (2**60 if dtype is np.int64 else 0)
        order = np.argsort(-x if largest else x, axis, kind="stable")
        for k in {0, 1, *rng.integers(shape[axis], size=3), shape[axis]}:
            values, indices = run_node("TopK", x, [k], outputs=2, axis=axis, largest=largest)
            assert_same(indices, order.take(range(k), axis))
            assert_same(values, np.take_along_axis(x, indices, axis))


def test_top_k_with_k_as_an_attribute():
    check_node("TopK", np.random.default_rng(1).random((3, 9), np.float32), opset=9, k=4, outputs=2)


def test_top_k_takes_nan_as_the_largest():
    x = np.array([0, np.nan, -np.inf, np.inf, -0.0, np.nan], np.float32)
    assert run_node("TopK", x, [6], outputs=2)[1].tolist() == [1, 5, 3, 0, 4, 2]
    assert run_node("TopK", x, [6], outputs=2, largest=0)[1].tolist() == [2, 0, 4, 3, 1, 5]


@pytest.mark.parametrize(("size", "k"), [(1_000_003, 10), (70_001, 70_001)])
def test_top_k_of_a_long_axis(size, k):
    check_node("TopK", np.random.default_rng(2).integers(0, 50_000, size).astype(np.float32), [k], outputs=2)


def test_top_k_of_too_few_is_an_error():
    with pytest.raises(NodeError, match="cannot take 4 of 3"):
        run_node("TopK", np.ones(3, np.float32), [4], outputs=2)


@pytest.mark.parametrize("in_order", [0, 1])
@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_unique(in_order, dtype):
    rng = np.random.default_rng(3)
    for shape, axis, kinds in [((1,), None, 2), ((31, 33), None, 200), ((41, 2), 0, 3), ((2, 29, 2), -2, 2)]:
        check_node("Unique", rng.integers(kinds, size=shape).astype(dtype), outputs=4, axis=axis, sorted=in_order)


def test_unique_of_nan_and_of_nothing():
    for x in (np.array([np.nan, 1, np.nan, -np.inf, 1], np.float32), np.empty(0, np.float32)):
        for actual, expected in zip(run_node("Unique", x, outputs=4), np.unique(x, True, True, True), strict=True):
            assert_same(actual, expected)


@pytest.mark.parametrize("centred", [0, 1])
@pytest.mark.parametrize(("most", "overlap", "floor"), [(5, 0.3, None), (2**62, 0.1, 0.4), (0, 0.5, 0), (9, 0.5, 2)])
def test_non_max_suppression(centred, most, overlap, floor):
    rng = np.random.default_rng(4)
    boxes, scores = rng.random((2, 157, 4), np.float32), rng.random((2, 3, 157), np.float32).round(1)
    limits = [None if limit is None else np.array([limit], np.float32) for limit in (overlap, floor)]
    check_node("NonMaxSuppression", boxes, scores, [most], *limits, center_point_box=centred)
