"""Both kinds of planes against plain loops in float64."""

import itertools

import ml_dtypes
import numpy as np
import pytest

from onnxscope.backends.gpu.context import current_device
from onnxscope.backends.gpu.views.lease import Lease
from onnxscope.backends.gpu.views.planes import GpuPlanes
from onnxscope.tensors.colours import Scale
from onnxscope.tensors.planes import block_for, gap, planes_of
from onnxscope.tensors.slicing import Slicing

PLACES = ["host", "gpu"]


def planes(array, place, slicing=None):
    tensor = current_device().tensor(array) if place == "gpu" else array
    return planes_of(tensor, slicing or Slicing(array.shape, (0, 0, 0), 0, 1, 2))


def spoiled(random, shape, count=4):
    array = random.normal(size=shape).astype(np.float32)
    array.flat[random.integers(array.size, size=count)] = random.choice([np.nan, np.inf, -np.inf], count)
    return array


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("seed", range(12))
def test_any_slicing_reads_the_elements_that_it_names(place, seed):
    random = np.random.default_rng(seed)
    shape = tuple(random.integers(1, 5, seed % 6).tolist())
    array = spoiled(random, shape, 1)
    axes = random.permutation([*range(len(shape)), None, None, None])[:3]
    slicing = Slicing(shape, tuple(int(random.integers(length)) for length in shape), *axes)
    found = planes(array, place, slicing)
    assert isinstance(found, GpuPlanes) == (place == "gpu")
    values = found.numpy()
    for channel, row, column in np.ndindex(slicing.lengths):
        index = slicing.moved(slicing.channels, channel).element(row, column)
        np.testing.assert_equal(values[channel, row, column], array[index])
    last = slice(-1, None)
    np.testing.assert_equal(found.cut(last, slice(0, 9), last).numpy(), values[last, :, last])


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("block", [(1, 2), (2, 2), (8, 1), (4, 16), (128, 256)])
def test_shrinking_keeps_the_worst_of_each_block(place, block):
    array = spoiled(np.random.default_rng(1), (3, 37, 301), 3)
    shrunk = planes(array, place).shrink(*block, 0.25).numpy()
    assert shrunk.shape == (3, -(-37 // block[0]), -(-301 // block[1]))
    for plane, row, column in np.ndindex(shrunk.shape):
        part = array[plane, row * block[0] :, column * block[1] :][: block[0], : block[1]]
        furthest = np.abs(part.astype(np.float64) - 0.25).max()
        np.testing.assert_equal(abs(float(shrunk[plane, row, column]) - 0.25), furthest)


@pytest.mark.parametrize(("here", "there"), list(itertools.product(PLACES, PLACES)))
def test_gaps_are_non_finite_only_where_the_lanes_differ_in_kind(here, there):
    nan, inf, largest = np.nan, np.inf, np.finfo(np.float32).max
    cases = [
        (2, -1, 3, 1.5),
        (0, 5, 5, 1),
        (0, 0, 0, 0),
        (nan, nan, 0, 0),
        (-inf, -inf, 0, 0),
        (inf, -inf, inf, inf),
        (0, inf, inf, inf),
        (inf, 1, inf, inf),
        (1, nan, nan, nan),
        (nan, inf, nan, nan),
        (-3e38, 3e38, largest, largest),
    ]
    a, b, absolute, relative = np.array(cases, np.float32).T[:, None, None]
    gaps = gap(planes(a, here), planes(b, there))
    assert isinstance(gaps, GpuPlanes) == ("gpu" in (here, there))
    np.testing.assert_equal(gaps.numpy(), absolute)
    np.testing.assert_allclose(gap(planes(a, here), planes(b, there), relative=True).numpy(), relative, 1e-6)


def test_integers_differ_even_where_a_float_cannot_tell_them_apart():
    a, b = np.array([[[[2**62, -(2**63), 7]]], [[[2**62 + 1, 2**63 - 1, 7]]]])
    assert gap(planes(a, "host"), planes(b, "gpu")).numpy().tolist() == [[[1, 2.0**64, 0]]]


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16])
def test_a_survey_describes_each_plane(place, dtype):
    array = spoiled(np.random.default_rng(2), (41, 5, 53), 9).astype(dtype)
    array[:, 3] = np.nan
    survey = planes(array, place, Slicing(array.shape, (0, 0, 0), 1, 2, 0)).survey()
    for channel, values in enumerate(array.astype(np.float64).swapaxes(0, 1)):
        finite = values[np.isfinite(values)]
        assert survey.minimum[channel] == finite.min(initial=np.inf)
        assert survey.maximum[channel] == finite.max(initial=-np.inf)
        assert survey.nonfinite[channel] == values.size - finite.size
    assert survey.worst_first(by_maximum=True)[0] == 3


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("scale", [Scale(-2, 2), Scale(-3e38, 3e38), Scale(1e6, 1e6 + 64), Scale(-1, 900, log=True)])
def test_a_histogram_counts_the_finite_elements(place, scale):
    random = np.random.default_rng(3)
    bins = random.integers(16, size=(2, 30, 100))
    array = np.vectorize(scale.value)((bins + random.uniform(0.2, 0.8, bins.shape)) / 16).astype(np.float32)
    array[0, 0, :3], bins[0, 0, :3] = [np.nan, -np.inf, scale.high], [16, 16, 15]
    assert planes(array, place).histogram(scale, 16).tolist() == np.bincount(bins.ravel())[:16].tolist()


def test_blocks_are_the_least_powers_of_two_that_fit():
    assert [block_for(length, 64) for length in (1, 64, 65, 128, 129, 4096)] == [1, 1, 2, 2, 4, 64]


def test_a_leased_buffer_stays_out_of_the_pool():
    device = current_device()
    lease = Lease(device.tensor(np.ones(5000, np.float32)))
    name = lease.name
    other = device.empty((5000,), np.float32)
    assert other.buffer.name != name
    del lease
    assert device.empty((5000,), np.float32).buffer.name == name
