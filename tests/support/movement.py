"""What the tests of data movement share: parameter tensors, exact comparison, and refusals."""

import numpy as np
import pytest

from onnxscope.errors import NodeError
from tests.support.graphs import run_node


def ints(*values):
    return np.array(values, np.int64)


def floats(*values):
    return np.array(values, np.float32)


def assert_identical(actual, expected):
    expected = np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert actual.tobytes() == expected.tobytes(), f"{actual} is not {expected}"


def assert_refused(reason, op, *inputs, **settings):
    with pytest.raises(NodeError, match=f"cannot run: .*{reason}"):
        run_node(op, *inputs, **settings)
