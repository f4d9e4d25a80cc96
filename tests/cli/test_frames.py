"""Text, sound and frames on the command line, and in the files that it writes."""

import json

import numpy as np
import onnx
import soundfile

from onnxscope.formats.recording.load import load_recording
from onnxscope.formats.recording.playback import Playback
from tests.support import decoders
from tests.support.decoders import IDS, PROMPT, WORDS


def test_a_decoder_with_its_json_html_and_recording(cli, tmp_path):
    path = decoders.save(decoders.decoder(), tmp_path)
    onnx.save(decoders.spoil_rotation(decoders.decoder(), "layers.1/attention", 20), "twin.onnx")
    line = "compare model.onnx twin.onnx --frames 18 --json a.json --html a.html --record a.rec --prompt"
    status, said, _ = cli(line, PROMPT)
    assert status == 1 and "3 of 18 frames mismatch, from frame 15." in said and "A writes: " in said
    document = json.loads((tmp_path / "a.json").read_text())
    assert document["first_bad_frame"] == 15 == [each["error"] > 0 for each in document["frames"]].index(True)
    assert "from frame 15" in (tmp_path / "a.html").read_text()
    cli("compare a.rec --json again.json")
    replayed = json.loads((tmp_path / "again.json").read_text())
    assert all(replayed[key] == document[key] for key in ("frames", "texts", "headline", "nodes"))
    ids, scores = decoders.greedy(path, IDS, 18)
    playback = Playback(load_recording(tmp_path / "a.rec"))
    ends = {record.frame: record.index for record in playback.recording.records}
    for frame in (1, 9, 17):
        assert playback.value("input_ids", "b", ends[frame]).item() == ids[frame - 1]
        np.testing.assert_allclose(playback.value("logits", "a", ends[frame]).ravel(), scores[frame], atol=1e-4)
    assert playback.feeds.vocabulary.label(ids[0]) == WORDS[ids[0]]
    playback.close()
    assert f"“{' '.join(WORDS[id] for id in ids[:4])}”" in cli("run model.onnx --frames 4 --prompt", PROMPT)[1]


def test_a_file_of_prompts_is_a_sample_for_each(cli, tmp_path):
    decoders.save(decoders.decoder(), tmp_path)
    onnx.save(decoders.spoil_rotation(decoders.decoder(), "layers.0/attention", 7), "twin.onnx")
    (tmp_path / "prompts.txt").write_text(f"the ship\n{PROMPT}\n")
    status, said, _ = cli("compare model.onnx twin.onnx --frames 4 --prompt @prompts.txt")
    assert status == 1 and "1 of 2 samples mismatch" in said and "from frame 2." in said


def test_sound_in_chunks(cli):
    audio = np.random.default_rng(0).normal(0, 0.1, (8, 64))
    audio[3] *= 5
    soundfile.write("speech.wav", audio.ravel(), 16_000, "FLOAT")
    onnx.save(decoders.streaming(), "a.onnx")
    onnx.save(decoders.streaming(limit=3), "b.onnx")
    line = "compare a.onnx b.onnx --input audio=speech.wav,chunk=64"
    assert "add --carry stateN=state" in cli(line)[1]
    status, said, _ = cli(f"{line} --carry stateN=state")
    assert status == 1 and "from frame 3." in said and "Blame: clip (in frame 3)" in said


def test_a_fix_is_held_to_every_frame(cli):
    soundfile.write("speech.wav", np.full(64 * 8, 0.5), 16_000, "FLOAT")
    onnx.save(decoders.streaming(decay=8), "a.onnx")
    line = "fix-fp16 a.onnx -o out.onnx --input audio=speech.wav,chunk=64"
    assert "stateN" not in cli(line)[1].partition("Wrote")[0]
    assert "Keep fade (Mul)" in cli(f"{line} --carry stateN=state")[1]


def test_a_series_is_profiled(cli, tmp_path):
    decoders.save(decoders.decoder(), tmp_path)
    status, said, _ = cli("profile model.onnx --frames 3 --repeats 2 --prompt", PROMPT)
    assert status == 0 and "medians of 2 runs" in said
