"""From a server to a laptop, and into a bug report."""

import json
import shutil

import numpy as np
import onnx
import pytest

from onnxscope.lanes import opening
from tests.support.recordings import overflowing


@pytest.fixture
def recorded(cli, tmp_path):
    """What `compare` printed while it recorded two samples, of which the second overflows."""
    model, feeds = overflowing()
    onnx.save(model, tmp_path / "model.onnx")
    (tmp_path / "samples").mkdir()
    for name, scale in (("quiet", 0.5), ("loud", 1)):
        np.savez(tmp_path / "samples" / name, x=feeds["x"] * scale)
    files = "--record run.onnxscope --json a.json --html a.html --trace a.trace"
    status, out, err = cli(f"compare model.onnx -b gpu-fp16 --inputs samples {files}")
    assert (status, err) == (1, "")
    return out


def test_a_recording_gives_the_same_answers_with_no_model_and_no_backend(recorded, cli, tmp_path, monkeypatch):
    (tmp_path / "model.onnx").unlink()
    shutil.rmtree(tmp_path / "samples")
    (tmp_path / "run.onnxscope").rename(tmp_path / "renamed")
    monkeypatch.setattr(opening, "_backend", pytest.fail)
    status, out, err = cli("compare renamed --json b.json --html b.html --trace b.trace")
    assert (status, err) == (1, "") and "Blame: scale" in out and "1 of 2 samples" in out
    assert recorded == f"{out}Recorded every step and every tensor in run.onnxscope.\n"
    for kind in ("json", "html", "trace"):
        assert (tmp_path / f"a.{kind}").read_bytes() == (tmp_path / f"b.{kind}").read_bytes()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run run.onnxscope", "is a recording, which cannot run"),
        ("profile run.onnxscope", "is a recording, which cannot run"),
        ("fix-fp16 run.onnxscope -o out.onnx", "is a recording, which cannot run"),
        ("extract run.onnxscope --node scale -o out", "is a recording, which cannot run"),
        ("compare model.onnx run.onnxscope", "is a recording, which cannot run"),
        ("compare run.onnxscope model.onnx", "is a recording, which cannot run"),
        ("compare run.onnxscope --input x=1", "is a recording, which cannot run"),
        ("compare run.onnxscope --tolerance 0.5", "keeps the tolerances"),
        ("compare model.onnx --record model.onnx", "would replace"),
        ("compare demo model.onnx --html model.onnx", "would replace"),
        ("compare model.onnx --html nowhere/report.html", "no folder nowhere"),
        ("compare model.onnx --record out --record-limit plenty", "--record-limit 'plenty' is not a size"),
    ],
)
def test_what_cannot_be_done_is_refused_before_any_work(line, message, recorded, cli):
    status, out, err = cli(line)
    assert (status, out, err.count("\n")) == (2, "", 1) and message in err


def test_a_truncated_recording_is_one_message(recorded, cli, tmp_path):
    (tmp_path / "cut").write_bytes((tmp_path / "run.onnxscope").read_bytes()[:5000])
    for line in ("cut", "compare cut"):
        status, _, err = cli(line)
        assert status == 2 and err.count("\n") == 1 and "recording cut is truncated" in err


def test_profile_writes_a_trace(recorded, cli, tmp_path):
    assert cli("profile model.onnx --on cpu --repeats 1 --trace trace.json")[0] == 0
    events = json.loads((tmp_path / "trace.json").read_bytes())["traceEvents"]
    names = [event["name"] for event in events if event.get("cat") == "node" and event["pid"] == 1]
    assert names == [node.name for node in overflowing()[0].graph.node]
