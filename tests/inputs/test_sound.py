import wave

import numpy as np
import pytest
import soundfile
from onnx import TensorProto

from onnxscope import InputError
from onnxscope.model import load
from onnxscope_app.job import Job
from tests.support.decoders import streaming
from tests.support.feeding import fed, feeds, wav


def tone(rate, hertz=440, seconds=0.5):
    return 0.5 * np.sin(2 * np.pi * hertz * np.arange(int(rate * seconds)) / rate)


@pytest.mark.parametrize("extensible", [False, True])
@pytest.mark.parametrize(
    ("samples", "encoding", "bits"),
    [
        (np.uint8([128, 192, 0]), 1, 8),
        (np.int16([0, 1 << 14, -(1 << 15)]), 1, 16),
        (np.uint8([0, 0, 0, 0, 0, 64, 0, 0, 128]), 1, 24),
        (np.int32([0, 1 << 30, -(1 << 31)]), 1, 32),
        (np.float32([0, 0.5, -1]), 3, 32),
        (np.float64([0, 0.5, -1]), 3, 64),
    ],
)
def test_sound_in_every_encoding(samples, encoding, bits, extensible, tmp_path):
    (path := tmp_path / "a.wav").write_bytes(wav(samples, encoding, bits, extensible=extensible))
    assert fed(path, ["batch", 1, "samples"]).tolist() == [[[0, 0.5, -1]]]
    assert fed(path, ["samples"], TensorProto.INT16).tolist() == [0, 1 << 14, -(1 << 15)]


def test_stereo_is_mixed_unless_the_model_has_two_channels(tmp_path):
    with wave.open(str(path := tmp_path / "a.wav"), "wb") as file:
        file.setparams((2, 2, 16_000, 0, "NONE", ""))
        file.writeframes(np.int16([[1 << 14, 0]] * 3).tobytes())
    mixed = feeds(path, ["batch", "samples"])
    assert mixed.values["x"].tolist() == [[0.25] * 3] and "16,000 Hz, 2 channels mixed to one" in mixed.notes[0]
    assert fed(path, ["batch", 2, "samples"]).tolist() == [[[0.5] * 3, [0] * 3]]
    assert fed(path, ["samples", 2]).tolist() == [[0.5, 0]] * 3


@pytest.mark.parametrize(("name", "loss"), [("a.flac", 1e-4), ("a.OGG", 0.05), ("my sóund.mp3", 0.05)])
def test_compressed_sound(name, loss, tmp_path):
    soundfile.write(path := tmp_path / name, tone(16_000), 16_000)
    np.testing.assert_allclose(fed(path, ["samples"])[500:-500], tone(16_000)[500:-500], atol=loss)


@pytest.mark.parametrize("rate", ["16000", "16k", "16kHz"])
def test_resampling_keeps_a_tone_and_drops_what_would_alias(rate, tmp_path):
    soundfile.write(path := tmp_path / "a.wav", tone(44_100) + tone(44_100, 12_000), 44_100, "FLOAT")
    found = feeds(f"{path},rate={rate}", ["batch", "samples"])
    np.testing.assert_allclose(found.values["x"][0, 500:-500], tone(16_000)[500:-500], atol=1e-4)
    assert "44,100 Hz, mono, resampled to 16,000 Hz" in found.notes[0]


def test_chunks_are_frames_and_the_model_gets_the_rate(tmp_path):
    soundfile.write(path := tmp_path / "a.wav", samples := np.arange(150) / 256, 8000)
    found = Job("model.onnx", inputs={"audio": f"{path},chunk=64"}).feeds(load(streaming()))
    assert found.values["sr"] == 8000 and found.series.count == 3
    chunks = np.concatenate([found.series.streams["audio"](number) for number in range(3)], 1)
    assert chunks.tolist() == [[*samples, *[0] * 42]]
    assert "3 chunks of 64, the last padded" in found.notes[0] and "add --carry stateN=state" in found.notes[1]


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (wav(np.int16([1, 2]), 1, 16)[:-2], "", "not a complete sound"),
        (b"<html>", "", "not a complete sound"),
        (wav(np.int16([]), 1, 16), "", "no sound in it"),
        (wav(np.int16([1] * 9), 1, 16), "", "add ,chunk=4"),
        (wav(np.int16([1] * 9), 1, 16), ",chunk=0", "as in chunk=512"),
        (wav(np.int16([1] * 9), 1, 16), ",rate=16", "as in rate=16000"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_sound_is_named(data, options, message, tmp_path):
    (path := tmp_path / "a.wav").write_bytes(data)
    with pytest.raises(InputError, match=message):
        fed(f"{path}{options}", [1, 4])
