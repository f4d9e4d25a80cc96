"""Each measure is checked on the host and on the GPU, against its definition."""

import math
from dataclasses import astuple

import numpy as np
import pytest
from msgspec import structs

from onnxscope.backends.gpu.context import current_device
from onnxscope.errors import DeviceError
from onnxscope.tensors import difference, summarise

INF, NAN = math.inf, math.nan


@pytest.fixture(params=["host", "gpu", "gpu, read as hardware does"])
def place(request, monkeypatch):
    if request.param == "host":
        return np.float32
    device = current_device()
    monkeypatch.setattr(device, "software", request.param == "gpu")

    def upload(values):
        tensor = device.empty(np.shape(values), np.float32)
        device.write(tensor.buffer, np.float32(values))
        return tensor

    return upload


@pytest.mark.parametrize(
    ("a", "b", "error", "nonfinite"),
    [
        ([3, 4], [3, 4.5], 0.1, 0),
        ([0, 0], [0, -0.0], 0, 0),
        ([0, 0], [0, 1e-9], 1, 0),
        ([3e38, 0], [-3e38, 0], 2, 0),
        ([3e-30, 4e-30], [3e-30, 4.5e-30], 0.1, 0),
        ([1e-10, 0], [1e-10, 1e15], 1e25, 0),
        ([3, 4, -1e9], [3, 4.5, -1e9], 0.1, 0),
        ([3, 4, -1e9], [3, 4, -2e9], 1, 0),
        ([1, INF, -INF, NAN], [1, INF, -INF, NAN], 0, 0),
        ([1, INF, NAN, 5, 6], [2, -INF, INF, NAN, INF], 1, 4),
    ],
)
def test_error_by_its_definition(place, a, b, error, nonfinite):
    found = difference(np.float32(a), place(b))
    assert (found.error, found.nonfinite) == (pytest.approx(error, rel=1e-5), nonfinite)


@pytest.mark.parametrize("size", [1, 3, 257, 5_003, 1_000_003])
def test_random_tensors_against_float64(place, size):
    random = np.random.default_rng(size)
    a = random.normal(1000, 2, size).astype(np.float32)
    b = a + random.normal(0, 0.05, size).astype(np.float32)
    bad = random.permutation(size)[: size // 50]
    b[bad] = random.choice([NAN, INF, -INF, 0], bad.size)
    good = np.isfinite(b)
    x, y = a[good].astype(np.float64), b[good].astype(np.float64)

    found = summarise(place(b)).statistics
    assert (found.nans, found.positive_infs, found.negative_infs) == (
        np.isnan(b).sum(),
        (b == INF).sum(),
        (b == -INF).sum(),
    )
    assert (found.count, found.zeros, found.minimum, found.maximum) == (size, (b == 0).sum(), y.min(), y.max())
    assert (found.minimum_at, found.maximum_at) == ((b == y.min()).argmax(), (b == y.max()).argmax())
    assert found.first_nonfinite_at == (None if good.all() else good.argmin())
    assert (found.mean, found.deviation) == pytest.approx((y.mean(), y.std()), rel=1e-3)

    gap = difference(a, place(b))
    assert gap.error == pytest.approx(np.linalg.norm(y - x) / np.linalg.norm(x), rel=1e-4)
    assert gap.cosine == pytest.approx(x @ y / np.linalg.norm(x) / np.linalg.norm(y), rel=1e-4)
    assert (gap.max_abs, gap.nonfinite, gap.unequal) == (pytest.approx(abs(y - x).max()), (~good).sum(), (a != b).sum())
    assert gap.worst_at == (abs(b - a).argmax() if good.all() else good.argmin())


@pytest.mark.parametrize("dtype", ["float32", "float16", "int32", "uint32", "int8", "uint16", "bool"])
@pytest.mark.parametrize("software", [True, False])
@pytest.mark.parametrize("seed", range(4))
def test_the_gpu_measures_any_bits_as_the_host_does(dtype, software, seed, monkeypatch):
    random, device = np.random.default_rng(seed), current_device()
    monkeypatch.setattr(device, "software", software)
    size = int(random.integers(10_001, 300_000))
    a, b = (np.frombuffer(random.bytes(size * np.dtype(dtype).itemsize), dtype) for _ in "ab")
    if dtype == "bool":
        a, b = a.view(np.uint8) > 9, b.view(np.uint8) > 9
    b = np.where(random.random(size) < [1, 1e-3, 0, 1][seed], b, a)
    if seed == 3:  # the end of the type's range, and nothing else
        b = np.full_like(a, True if dtype == "bool" else (np.finfo if "float" in dtype else np.iinfo)(dtype).max)
    reference, on_device = device.tensor(a), device.tensor(b)
    _ = reference.buffer, on_device.buffer
    expected = structs.astuple(summarise(b).statistics), astuple(difference(a, b))
    monkeypatch.setattr(type(on_device), "numpy", None)
    found = structs.astuple(summarise(on_device).statistics), astuple(difference(reference, on_device))
    for mine, theirs in zip(sum(found, ()), sum(expected, ()), strict=True):
        assert mine == (pytest.approx(theirs, rel=1e-9, abs=0) if isinstance(theirs, float) else theirs)
    if "float" in dtype or a.itemsize == 4:  # Narrower integers on the host are compared there.
        assert difference(a, on_device) == difference(reference, on_device)


@pytest.mark.parametrize("values", [[1e-40, 0, 1], [-1e-44, 3e-42, 2e-40], [-0.0, 0, -1e-41, 5]])
def test_denormals_keep_their_place_and_their_mean(place, values):
    found, exact = summarise(place(values)).statistics, np.float32(values).astype(np.float64)
    assert (found.minimum, found.minimum_at, found.maximum) == (exact.min(), exact.argmin(), exact.max())
    assert (found.zeros, found.mean) == ((exact == 0).sum(), pytest.approx(exact.mean(), rel=1e-9, abs=0))


def test_a_small_spread_is_kept_after_an_inf(place):
    values = np.float32([-INF, 1e6 + 0.0625, *[1e6] * 10_000])
    assert summarise(place(values)).statistics.deviation == pytest.approx(values[1:].std(dtype=np.float64))


def test_a_tensor_with_no_finite_element(place):
    found = summarise(place([NAN, INF])).statistics
    assert (found.nans, found.infs, math.isnan(found.maximum), found.maximum_at) == (1, 1, True, None)


def test_integers_compare_exactly_with_all_64_bits():
    found = difference(np.int64([2**62, 5]), np.int64([2**62 + 1, 5]))
    assert (found.unequal, found.worst_at, found.within(0.5)) == (1, 0, False)


def test_values_that_are_not_numbers():
    words = np.array(["a", "b"], object)
    assert difference(words, words.copy()).identical and not difference(words, words[::-1]).within(1)
    assert difference([np.float32([3, 4])], [np.float32([3, 4.5])]).error == pytest.approx(0.1)
    assert difference(np.zeros(2), np.zeros(3)).incomparable == "shape 3, not 2"
    assert difference([words], []).incomparable and difference(None, None).identical


@pytest.mark.parametrize("seed", range(20))
def test_float32_arrays_measure_as_their_float64_copies_do(seed):
    random = np.random.default_rng(seed)
    a = (random.uniform(0, 1, random.integers(1, 100_000)) * 10.0 ** random.integers(-44, 38)).astype(np.float32)
    b = np.where(random.random(a.size) < random.choice([1e-4, 1]), a * np.float32(random.choice([0, -1, 1.001])), a)
    a[-1], b[-1] = [(0, -0.0), (1, NAN), (-1e9, -2e9), (a[-1], b[-1])][min(seed % 8, 3)]
    found, expected = difference(a, b), difference(np.float64(a), np.float64(b))
    assert astuple(found)[:7] == pytest.approx(astuple(expected)[:7], rel=1e-12, abs=0)


@pytest.mark.parametrize(("software", "largest"), [(True, 3000), (False, 3000), (False, 1_200_000)])
def test_measures_that_are_begun_together_each_get_their_own_result(software, largest, monkeypatch):
    """More of them than one read-back takes, or more rows than its table has."""
    random, device = np.random.default_rng(0), current_device()
    monkeypatch.setattr(device, "software", software)
    base = random.standard_normal(largest, np.float32)
    arrays = [base[: random.integers(largest // 2, largest)] + i for i in range(150 if largest < 10_000 else 24)]
    tensors, begun = [device.tensor(array) for array in arrays], []
    for array, tensor in zip(arrays, tensors, strict=True):
        _ = tensor.buffer
        tensor.begin_statistics()
        begun.append(tensor.begin_difference(base[: array.size]))
    monkeypatch.setattr(type(tensors[0]), "numpy", None)
    for i in random.permutation(len(arrays)):
        found, array = tensors[i].statistics(), arrays[i]
        assert (found.count, found.maximum, found.minimum_at) == (array.size, array.max(), array.argmin())
        assert found.mean == pytest.approx(array.mean(dtype=np.float64), rel=1e-9)
        assert begun[i]().error == pytest.approx(difference(base[: array.size], array).error, rel=1e-9)


def test_a_measure_that_the_driver_refuses_is_an_error_and_is_made_again(monkeypatch):
    device = current_device()
    earlier, tensor = (device.tensor(np.full(2000, value, np.float32)) for value in (1, 2))
    _ = earlier.buffer, tensor.buffer, earlier.statistics()
    with monkeypatch.context() as patch, pytest.raises(DeviceError, match="GL_INVALID"):
        patch.setattr(device, "submit", lambda *_: device.gl.bind_buffer(0, 0))
        tensor.statistics()
    assert tensor.statistics().maximum == 2
