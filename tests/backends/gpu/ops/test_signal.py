import numpy as np
import onnx
import pytest

from onnxscope.errors import NodeError, OnnxscopeError
from tests.support.graphs import assert_same, check_node, on_reference, ramp, run_node


def as_parts(z):
    return np.stack([z.real, z.imag], -1) if np.iscomplexobj(z) else z[..., None]


@pytest.mark.parametrize(
    ("transform", "real", "settings"),
    [
        (np.fft.fft, True, {}),
        (np.fft.fft, False, {}),
        (np.fft.ifft, False, {"inverse": 1}),
        (np.fft.rfft, True, {"onesided": 1}),
        (np.fft.irfft, False, {"inverse": 1, "onesided": 1}),
    ],
)
def test_dft_of_any_length(transform, real, settings):
    rng = np.random.default_rng(0)
    for shape, axis in [((2, 2), 1), ((3, 97), 1), ((64, 3), 0), ((2, 90, 3), 1), ((0, 6), 1)]:
        z = rng.normal(size=shape) + (0 if real else 1j * rng.normal(size=shape))
        for length in (None, 1, 21, 100):
            expected = as_parts(transform(z, length, axis))
            assert_same(run_node("DFT", as_parts(z), length, opset=17, axis=axis, **settings), expected, 0, 1e-12)
            y = run_node("DFT", as_parts(z).astype(np.float32), length, axis - z.ndim - 1, opset=20, **settings)
            assert_same(y, expected.astype(np.float32), atol=1e-5)


def test_dft_of_a_long_signal():
    x = np.random.default_rng(1).normal(size=(1, 100_000))
    assert_same(run_node("DFT", as_parts(x), opset=20), as_parts(np.fft.fft(x)), rtol=0, atol=1e-10)


def test_the_first_and_middle_bins_of_a_real_signal_are_exactly_real():
    y = run_node("DFT", np.random.default_rng(2).normal(size=(9, 20, 1)), opset=20, onesided=1)
    assert not y[:, [0, 10], 1].any()


def test_nan_reaches_every_bin_of_its_own_signal():
    x = ramp(2, 6, 1)
    x[0, 3] = np.nan
    y = run_node("DFT", x, opset=20)
    assert np.isnan(y[0, :, 0]).all() and np.isfinite(y[1]).all()


def test_a_huge_prime_length_is_refused_with_the_reason():
    with pytest.raises(OnnxscopeError, match="prime factor"):
        run_node("DFT", ramp(1, 4, 1), 65_537, opset=20)


@pytest.mark.parametrize(("size", "hop"), [(20, 5), (7, 9), (101, 1)])
def test_stft(size, hop):
    rng = np.random.default_rng(3)
    real, window = rng.normal(size=(2, 101)), rng.random(size)
    frames = np.lib.stride_tricks.sliding_window_view(real, size, 1)[:, ::hop]
    for signal, length in [(as_parts(real), None), (real, size)]:
        assert_same(run_node("STFT", signal, hop, window, length), as_parts(np.fft.rfft(frames * window)), 0, 1e-12)
    y = run_node("STFT", as_parts(real * (1 + 2j)), hop, None, size, onesided=0)
    assert_same(y, as_parts(np.fft.fft(frames * (1 + 2j))), 0, 1e-12)


def test_bad_transforms_are_errors():
    with pytest.raises(NodeError, match="no frames of 9"):
        run_node("STFT", ramp(1, 8, 1), 1, None, 9)
    with pytest.raises(NodeError, match="last axis has 3"):
        run_node("DFT", ramp(1, 8, 3))


@pytest.mark.parametrize("size", [2, 20, 401])
def test_windows(size):
    wide = {"output_datatype": onnx.TensorProto.DOUBLE}
    assert_same(run_node("HannWindow", size, **wide), np.hanning(size + 1)[:-1], 0, 1e-14)
    assert_same(run_node("BlackmanWindow", size, periodic=0, **wide), np.blackman(size), 0, 1e-14)
    check_node("HammingWindow", size)


@pytest.mark.parametrize("settings", [(8, 16, 8192, 0, 4096), (80, 400, 16_000, 20, 7600), (13, 511, 22_050, 64, 8000)])
def test_mel_weight_matrix(settings):
    inputs = *settings[:3], *np.array(settings[3:], np.float32)
    check_node("MelWeightMatrix", *inputs)
    check_node("MelWeightMatrix", *inputs, oracle=on_reference)
