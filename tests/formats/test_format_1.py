"""format-1.onnxscope stands for every recording that users have stored. Never write it again: it must open as it is.

Its model has a Loop with an If and a function in it, a Mul that overflows float16 on the GPU, a weight that did not
fit, and a sequence, strings and a map among its outputs.
"""

import hashlib
import json
import zipfile
from collections import deque
from contextlib import closing
from pathlib import Path

import msgspec
import numpy as np
import pytest

import onnxscope
from onnxscope.analysis.report import conclude
from onnxscope.errors import InputError
from onnxscope.formats.json import write_report
from onnxscope.formats.recording import encode
from onnxscope.formats.recording.load import load_recording
from onnxscope.formats.recording.playback import Playback
from onnxscope.tensors import summarise
from tests.support.runtimes import parsed

KEPT = Path(__file__).with_name("format-1.onnxscope")


@pytest.fixture
def playback():
    with closing(Playback(load_recording(KEPT))) as playback:
        deque(playback.run(), maxlen=0)
        yield playback


def test_the_file_is_the_one_that_was_kept():
    assert (
        hashlib.sha256(KEPT.read_bytes()).hexdigest()
        == "f70fa09ba24e6f8429dbe041ff9695a8358131ff6593fc8c3da24995149dde59"
    )


def test_no_field_is_lost_in_reading(playback):
    with zipfile.ZipFile(KEPT) as archive:
        stored = json.loads(archive.read("recording.json"))
    assert json.loads(msgspec.json.encode(playback.recording.document)) == stored
    shaders = {}
    steps = [encode.step(record, shaders) for record in playback.records]
    assert (json.loads(msgspec.json.encode(steps)), list(shaders)) == (stored["steps"], stored["shaders"])


def test_its_steps_and_its_verdict(playback):
    def iteration(branch):
        return ["test", branch, "branch", "k", "times", "call", "keep"]

    body = [*iteration("negate"), *iteration("add"), *iteration("add")]
    names = ["start", *body, "loop", "end", "amplify", "look up", "pair", "echo", "scores"]
    assert [record.node.name for record in playback.records] == names
    assert list(map(str, playback.records[12].stack)) == ["loop iteration 1", "call function"]
    report, step = conclude(playback), playback.records[24]
    assert (report.verdict, report.blame, report.tolerance) == ("mismatch", ["amplify"], 1e-2)
    assert report.backends == {"a": "cpu", "b": "gpu-fp16"} and report.findings[0].step == step.index
    assert report.headline.startswith("amplify overflows float16 in 2 elements")
    assert [node.name for node in report.fallbacks] == ["pair", "echo", "scores"]
    assert (step.local.nonfinite, step.local.worst_at, step.tolerance, step.b.new_inf) == (2, 2, 5e-3, True)
    assert (step.a.execution.placement, step.b.execution.placement) == ("cpu", "gpu")
    assert step.b.execution.timing.kernel > 0 and "#version 430" in step.b.execution.shaders[0]


def test_its_tensors(playback):
    assert playback.feeds.values["x"].tolist() == [0, 1, 2, 3]
    assert playback.value("loud", "a").tolist() == [-8192, -32768, -73728, -131072]
    assert playback.value("loud", "b").tolist() == [-8192, -32768, -np.inf, -np.inf]
    assert [playback.value("state", "b", step).tolist()[0] for step in (1, 8, 15)] == [1, -2, -2]
    assert [item.tolist() for item in playback.value("pair", "b")] == [[1, 2, 3, 4], [-2, -4, -6, -8]]
    assert playback.value("echo", "a").tolist() == ["één", "two"]
    assert playback.value("scores", "a") == [{1: 1.0, 2: 2.0, 3: 3.0, 4: 4.0}]
    for record in playback.records:
        for lane, run in record.lanes.items():
            for name, recorded in zip(record.node.outputs, run.outputs, strict=True):
                found = summarise(playback.value(name, lane, record.index))
                assert (found.dtype, found.shape) == (recorded.dtype, recorded.shape)
                assert not found.statistics or found.statistics.mean == pytest.approx(recorded.statistics.mean)


def test_it_says_what_it_left_out(playback):
    assert playback.recording.left_out == ["table"] and conclude(playback).notes[-1].endswith(": table.")
    assert playback.summary("table", "a").statistics.maximum == 1999
    with pytest.raises(InputError, match="only the statistics"):
        playback.value("table", "a")


def test_a_report_still_has_every_field_of_the_first_releases_json(tmp_path):
    def fields(value, path=""):
        if isinstance(value, list):
            return {field for item in value for field in fields(item, f"{path}[]")}
        inner = value.items() if isinstance(value, dict) else ()
        return {path, *(field for key, item in inner for field in fields(item, f"{path}.{key}"))}

    head = "(float[8] x) => (float[8] y) { h = Relu(x) "
    twin = parsed(head + "doubled = Add(h, h) y = Tanh(doubled) }")
    write_report(onnxscope.compare(parsed(head + "y = Tanh(h) }"), model_b=twin), tmp_path / "report.json")
    kept, written = (json.loads(path.read_bytes()) for path in (KEPT.with_suffix(".json"), tmp_path / "report.json"))
    assert written["format"] == 1 and fields(kept) <= fields(written)
