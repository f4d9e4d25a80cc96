import numpy as np
import pytest

from onnxscope.tensors.colours import MAPS, Colouring, Scale, palette


@pytest.mark.parametrize("log", [False, True])
@pytest.mark.parametrize(("low", "high"), [(0, 1), (-3, 700), (-3.4e38, 3.4e38), (1e-30, 3e-30), (-1e300, 1e308)])
def test_a_scale_is_monotonic_and_has_an_inverse(low, high, log):
    scale, places = Scale(low, high, log), np.linspace(0, 1, 11)
    values = np.array([scale.value(place) for place in places])
    assert (np.diff(values) > 0).all()
    np.testing.assert_allclose(values[[0, -1]], [low, high], rtol=1e-6)
    np.testing.assert_allclose(scale.position(values), places, atol=1e-9)


def test_a_log_scale_spaces_decades_evenly():
    steps = np.diff(Scale(0, 1e4, log=True).position(np.array([10, 100, 1e3, 1e4])))
    np.testing.assert_allclose(steps, steps[-1], rtol=0.01)


@pytest.mark.parametrize(("low", "high"), [(0, 0), (5, 5), (-5, -5), (np.inf, -np.inf), (np.nan, np.nan)])
def test_a_scale_is_never_empty(low, high):
    scale = Scale.spanning(low, high)
    assert scale.low < scale.high


@pytest.mark.parametrize("name", MAPS)
def test_nan_and_inf_are_far_from_every_shade(name):
    values = np.array([[[-9, 0, 1, np.nan, np.inf, -np.inf]]], np.float32)
    pixels = Colouring(Scale(0, 1), name, "#ffffff", "#ff00cc").pixels(values)[0]
    assert pixels.tolist() == [*palette(name)[[0, 0, -1]], 0xFFFFFFFF, 0xFFFF00CC, 0xFFFF00CC]
    shades = palette(name).view(np.uint8).reshape(-1, 4).astype(int)
    for odd in pixels[3:].view(np.uint8).reshape(-1, 4):
        assert np.linalg.norm(shades - odd, axis=1).min() > 75


def test_three_planes_are_red_green_and_blue():
    planes = np.array([[[255, 0]], [[16, np.nan]], [[1, 0]]])
    assert Colouring(Scale(0, 255), "grey", "#ffffff", "#ff00cc").pixels(planes).tolist() == [[0xFFFF1001, 0xFFFFFFFF]]
