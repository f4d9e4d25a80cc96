"""Levels that do not mislead, and feature maps across their channels."""

import numpy as np
import pytest

RANDOM = np.random.default_rng(0)


@pytest.mark.parametrize("series", ["a", "b"])
def test_an_outlier_is_marked_and_leaves_the_rest_their_colours(bench, series):
    """Lane A is drawn from an array, and lane B from its buffer."""
    values = np.linspace(1, 2, 1600, dtype=np.float32).reshape(40, 40)
    values[7, 9] = 1e6
    bench.compare(values)
    pixels = bench.pane_pixels(series) @ [1 << 16, 1 << 8, 1]
    assert len(np.unique(pixels)) > 100
    assert 0 < np.mean(pixels == 0xFF7A1A) < 2 / 1600


def test_rounding_alone_is_one_colour_and_signed_values_diverge(bench):
    bench.compare(np.float32([[1, 1 + 1e-7] * 8] * 16))
    state = bench.panel.state
    paint = state.look.colouring(state.scene, "a")
    assert paint.map == "viridis" and np.ptp(paint.scale.position(np.float32([1, 1 + 1e-7]))) < 1 / 256
    bench.compare(np.linspace(-1, 3, 256, dtype=np.float32).reshape(16, 16))
    paint = state.look.colouring(state.scene, "a")
    assert (paint.map, paint.scale.low, paint.scale.high) == ("diverging", -3, 3)


def test_one_plane_stands_for_all_channels(bench):
    a = RANDOM.standard_normal((1, 6, 8, 12), np.float32)
    b = a + RANDOM.standard_normal(a.shape, np.float32) / 9
    bench.compare(a, b)
    for title, series, expected in [
        ("Mean of all channels", "b", b.mean(1)),
        ("Maximum of all channels", "a", a.max(1)),
        ("Largest error of all channels", "gap", abs(b - a).max(1)),
    ]:
        bench.trigger(title)
        np.testing.assert_allclose(bench.panel.state.scene.planes[series].numpy(), expected, atol=1e-6)
    assert bench.panel.state.channels.order == np.argsort(-abs(b - a).max((0, 2, 3))).tolist()
    bench.trigger("Sort by error")
    assert bench.panel.state.channels.order == list(range(6))
    bench.trigger("Channels")
    tile = bench.panel.mosaic.tiles[0]
    assert tile.width() / tile.height() == pytest.approx(1.5, abs=0.02)
