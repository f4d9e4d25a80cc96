import numpy as np
import pytest

from onnxscope.errors import NodeError
from tests.support.graphs import assert_same, ramp, run_node


@pytest.mark.parametrize("shape", [(1, 1), (0, 0), (0, 3, 3), (2, 3, 4, 4), (5, 17, 17)])
@pytest.mark.parametrize(("dtype", "rtol"), [(np.float32, 1e-6), (np.float64, 1e-11)])
def test_any_size(shape, dtype, rtol):
    x = np.random.default_rng(0).normal(size=shape).astype(dtype)
    assert_same(run_node("Det", x), np.linalg.det(x), rtol, atol=0)


def test_zero_pivots_and_nan():
    x = np.array([[[0, 1], [1, 0]], [[0, 1], [0, 2]], [[1, 2], [2, 4]], [[1, np.nan], [0, 1]]], np.float32)
    assert_same(run_node("Det", x), np.array([-1, 0, 0, np.nan], np.float32), atol=0)


def test_a_matrix_that_is_not_square_is_an_error():
    with pytest.raises(NodeError, match="square"):
        run_node("Det", ramp(2, 3))
