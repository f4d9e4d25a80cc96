import numpy as np
import pytest

from onnxscope.tensors.slicing import Slicing


@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((1, 64, 56, 56), (1, 2, 3)),
        ((8, 3, 224, 224), (1, 2, 3)),
        ((1, 56, 56, 64), (3, 1, 2)),
        ((1, 480, 640, 3), (3, 1, 2)),
        ((480, 640, 3), (2, 0, 1)),
        ((1, 12, 16, 16), (1, 2, 3)),
        ((1, 16, 384), (None, 1, 2)),
        ((64, 64, 3, 3), (1, 2, 3)),
        ((256, 64, 1, 1), (None, 0, 1)),
        ((1, 2048, 1, 1), (None, None, 1)),
        ((1, 1, 1, 16), (None, None, 3)),
        ((), (None, None, None)),
    ],
)
def test_default_axes(shape, axes):
    assert Slicing.default(shape).axes == axes


def test_giving_an_axis_a_second_role_exchanges_the_two():
    slicing = Slicing.default((2, 3, 8, 9))
    assert slicing.assigned("rows", 3).axes == (1, 3, 2)
    assert slicing.assigned("columns", 0).axes == (1, 2, 0)
    assert Slicing.default((5,)).assigned("columns", None).axes == (None, None, None)


def test_an_element_is_found_on_its_own_plane_only():
    shape, index = (2, 3, 8, 9), (1, 2, 4, 5)
    slicing = Slicing.default(shape)
    assert slicing.cell(index) is None
    assert slicing.at(np.ravel_multi_index(index, shape)).cell(index) == (4, 5)


def test_fitting_to_another_shape_stays_in_range():
    slicing = Slicing.default((2, 6, 8, 9)).moved(1, 5)
    assert slicing.fitted((2, 4, 8, 8)).channel == 3
    assert slicing.fitted((7, 7)) == Slicing.default((7, 7))
