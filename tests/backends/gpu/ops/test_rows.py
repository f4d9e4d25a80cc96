"""The one-dispatch kernel of Softmax and the normalisations, against numpy in float64."""

import numpy as np
import pytest

from onnxscope.backends.gpu.context import current_device
from tests.support.graphs import assert_same, run_node

LENGTHS = [1, 2, 6, 7, 25, 128, 129, 384, 769, 4096, 4097]


@pytest.fixture(autouse=True, params=["software", "hardware"])
def either_team_size(request, monkeypatch):
    monkeypatch.setattr(current_device(), "software", request.param == "software")


def standardized(x, axes):
    x = x.astype(np.float64)
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)


@pytest.mark.parametrize("length", LENGTHS)
def test_rows_of_every_length_in_groups_that_they_do_not_fill(length):
    rng = np.random.default_rng(length)
    x = rng.standard_normal((rng.integers(1, 4), rng.integers(1, 70), length), np.float32)
    scale, bias = rng.standard_normal((2, length), np.float32)
    wide = x.astype(np.float64)
    assert_same(run_node("Softmax", x), np.float32(np.exp(wide) / np.exp(wide).sum(-1, keepdims=True)), atol=0)
    assert_same(
        run_node("LayerNormalization", x, scale, bias), np.float32(standardized(x, -1) * scale + bias), atol=2e-5
    )
    root = np.sqrt(np.square(wide).mean(-1, keepdims=True) + 1e-5)
    assert_same(run_node("RMSNormalization", x, scale, opset=23), np.float32(wide / root * scale))


def test_a_scale_and_a_bias_of_any_shape_that_broadcasts():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((3, 4, 5), np.float32)
    for _ in range(30):
        shapes = (np.where(rng.integers(2, size=3), x.shape, 1)[rng.integers(4) :] for _ in range(2))
        scale, bias = (np.asarray(rng.standard_normal(tuple(shape)), np.float32) for shape in shapes)
        expected = np.float32(standardized(x, (1, 2)) * scale + bias)
        assert_same(run_node("LayerNormalization", x, scale, bias, axis=1), expected, atol=2e-6)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_bad_element_spoils_its_row_whichever_invocation_reads_it(bad):
    x = np.ones((301, 300), np.float32)
    np.fill_diagonal(x, bad)
    for y in (run_node("Softmax", x), run_node("LayerNormalization", x, x[-1], x[-1])):
        assert np.isnan(y[:-1]).all() and np.isfinite(y[-1]).all()
