import json
import os
import pty
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from onnxscope_resources import demo
from tests.support.control import looping, node
from tests.support.graphs import assert_same, model_of, on_onnxruntime, ramp

COMMAND = [sys.executable, "-m", "onnxscope_app"]


def strict_json(path):
    return json.loads(path.read_bytes(), parse_constant=pytest.fail)


def test_compare_prints_a_verdict_on_one_screen_and_writes_json(cli, tmp_path):
    status, out, err = cli("compare demo")
    assert (status, out.split(":")[0], err) == (0, "match", "")
    status, out, _ = cli("compare demo -b gpu-fp16 --json report.json")
    assert status == 1 and out.startswith("mismatch") and "Blame: /norm1/Pow overflows" in out
    assert sum(len(line) // 100 + 1 for line in out.splitlines()) <= 24
    report = strict_json(tmp_path / "report.json")
    assert (report["format"], report["verdict"], report["blame"]) == (1, "mismatch", ["/norm1/Pow"])
    assert [(n["id"], n["name"], n["op"]) for n in report["nodes"]] == [
        (i, n.name, n.op_type) for i, n in enumerate(demo.build().graph.node)
    ]
    convolution = report["nodes"][1]
    assert convolution["placement"] == {"a": "cpu", "b": "gpu"} and min(convolution["time_us"].values()) > 0
    assert 0 < convolution["local_error"] < 5e-3 and 0 < convolution["accumulated_error"] < 5e-3


def test_run_saves_outputs_or_every_tensor(cli, tmp_path):
    model, feeds = looping()
    onnx.save(model, "model.onnx")
    np.savez("in.npz", **feeds)
    assert cli("run model.onnx --inputs in.npz --strict --save out.npz")[0] == 0
    saved = np.load("out.npz")
    assert saved.files == ["y", "trail"]
    assert_same(saved["y"], on_onnxruntime(model, feeds)[0])
    assert cli("run model.onnx --input x=[1,1,1,1] --all --save out.npz")[0] == 0
    saved = np.load("out.npz")
    assert saved["t"].tolist() == [2] * 4 and saved["loop iteration 2/picked"].tolist() == [-2] * 4
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.npz", "model.onnx", "out.npz"]


def test_a_failed_run_leaves_the_old_file(cli, tmp_path):
    onnx.save(model_of([node("Cast", ["x"], ["y"], to=onnx.TensorProto.STRING)], {"x": ramp(2)}, ["y"]), "model.onnx")
    status, out, _ = cli("run model.onnx --save out.npz")
    assert status == 0 and "1 step fell back" in out and "Generated from seed 0" in out
    before = (tmp_path / "out.npz").read_bytes()
    status, _, err = cli("run model.onnx --strict --seed 1 --save out.npz")
    assert status == 3 and "would fall back" in err
    assert (tmp_path / "out.npz").read_bytes() == before and len(list(tmp_path.iterdir())) == 2


def test_profile(cli, tmp_path):
    status, out, _ = cli("profile demo --repeats 3 --json profile.json")
    profile = strict_json(tmp_path / "profile.json")
    assert (status, len(profile["wall_us"]), len(profile["nodes"])) == (0, 3, len(demo.build().graph.node))
    assert profile["time_us"] == pytest.approx(sum(entry["time_us"] for entry in profile["nodes"]), abs=0.1)
    assert max(profile["nodes"], key=lambda entry: entry["time_us"])["name"] in out


def test_doctor(cli):
    status, out, _ = cli("doctor")
    assert status == 0 and "agree with the CPU" in out and "FAIL" not in out
    counted = re.search(r"\d+ of the \d+ standard operators and \d+ of onnxruntime's own", " ".join(out.split()))
    page = (Path(__file__).parents[2] / "docs/operators.md").read_text(encoding="utf-8")
    assert counted and (counted[0] in page or f"of onnx {onnx.__version__.rpartition('.')[0]}:" not in page)


@pytest.mark.parametrize("command", ["", "compare", "run", "profile"])
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("missing.onnx", "Cannot open missing.onnx"),
        (".", "Is a directory"),
        ("empty.onnx", "is empty"),
        ("cut.onnx", "truncated"),
        ("notes.onnx", "not an ONNX model"),
        ("page.onnx", "a web page"),
        ("pointer.onnx", "git lfs pull"),
        ("demo --inputs small.npy", "must have the shape 1×3×128×128, but has 2×2"),
        ("demo --input image=gone.npy", "Cannot open gone.npy"),
        ("demo --input image", "takes NAME=VALUE"),
        ("demo --dim batch=two", "whole number"),
    ],
)
def test_bad_input_is_one_message_and_status_2(cli, tmp_path, command, arguments, message):
    files = {
        "empty": b"",
        "cut": demo.build().SerializeToString()[:5000],
        "notes": b"These are my notes on the model.\n",
        "page": b"\n<!DOCTYPE html><html></html>",
        "pointer": b"version https://git-lfs.github.com/spec/v1\n",
    }
    for name, data in files.items():
        (tmp_path / f"{name}.onnx").write_bytes(data)
    np.save("small.npy", ramp(2, 2))
    status, out, err = cli(f"{command} {arguments}")
    assert (status, out, len(err.splitlines())) == (2, "", 1) and message in err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("compare demo -b cuda", "no backend 'cuda'"),
        ("compare demo -b none", "needs two lanes"),
        ("compare demo --tolerance nan", "tolerance must be"),
        ("compare demo --memory plenty", "not a size"),
        ("run demo --all", "Add --save"),
        ("run demo --save nowhere/out.npz", "Cannot write nowhere/out.npz"),
    ],
)
def test_bad_options_are_status_2(cli, line, message):
    status, _, err = cli(line)
    assert status == 2 and message in err


def test_names_stay_text(cli):
    name = "[bold]x[/]\x1b[2J"
    onnx.save(model_of([node("Neg", ["x"], ["file"], name)], {"x": ramp(2)}, ["file"]), "model.onnx")
    assert r"[bold]x[/]\x1b[2J" in cli("compare model.onnx")[1]
    assert cli("run model.onnx --save out.npz")[0] == 0 and np.load("out.npz").files == ["file"]


def test_without_opengl_the_cpu_works_and_the_gpu_says_why(tmp_path):
    bare = os.environ | {"__EGL_VENDOR_LIBRARY_FILENAMES": str(tmp_path / "none.json")}
    gpu, cpu = (
        subprocess.run([*COMMAND, "compare", "demo", "-b", b], env=bare, capture_output=True, text=True, check=False)
        for b in ("gpu", "numpy")
    )
    assert (gpu.returncode, cpu.returncode) == (3, 0)
    assert gpu.stderr.startswith("onnxscope: OpenGL 4.3 is not available") and len(gpu.stderr.splitlines()) == 1


def test_a_long_run_shows_a_progress_bar_on_a_terminal():
    program = "from onnxscope_app.cli import main, terminal; terminal._PATIENCE = 0; main(['compare', 'demo'])"
    ours, theirs = pty.openpty()
    terminal = os.environ | {"TERM": "xterm"}
    subprocess.run([sys.executable, "-c", program], env=terminal, stderr=theirs, stdout=subprocess.DEVNULL, check=True)
    assert "Comparing" in os.read(ours, 1 << 16).decode(errors="replace")


def test_help_loads_no_heavy_library():
    printed = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], "--help"], capture_output=True, text=True, check=True
    )
    assert "compare" in printed.stdout and "numpy" not in printed.stderr and "PySide6" not in printed.stderr


def test_outputs_whose_names_differ_after_a_nul_are_both_saved(cli):
    nodes = [node("Neg", ["x"], ["y\0a"]), node("Abs", ["x"], ["y\0b"])]
    onnx.save(model_of(nodes, {"x": ramp(2)}, ["y\0a", "y\0b"]), "model.onnx")
    assert cli("run model.onnx --save out.npz")[0] == 0 and np.load("out.npz").files == [r"y\0a", r"y\0b"]
