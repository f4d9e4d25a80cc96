"""What differs on a Mac, which has OpenGL 4.1, and on Windows."""

import json
import shlex
from pathlib import Path

import onnx
import pytest

from onnxscope import text
from onnxscope.backends.gpu import context
from tests.support.graphs import one_node, ramp


@pytest.fixture
def without_opengl(monkeypatch):
    def refuse(**_):
        raise ValueError("Requested OpenGL version 430, got version 410")

    monkeypatch.setattr(context, "_thread", type("Thread", (), {}))
    monkeypatch.setattr(context, "_headless", context._create)
    monkeypatch.setattr(context.moderngl, "create_context", refuse)


@pytest.mark.parametrize(
    ("command", "chosen", "field", "lane"),
    [
        ("run", "--on cpu", None, None),
        ("profile", "--on cpu", "backend", "cpu"),
        ("compare", "-b ort-fused", "backends", {"a": "cpu", "b": "ort-fused"}),
    ],
)
def test_with_no_lane_named_one_that_works_is_chosen(command, chosen, field, lane, cli, without_opengl):
    status, out, _ = cli(f"{command} demo" + " --json out.json" * bool(field))
    assert status == 0 and "OpenGL 4.3" in out.splitlines()[0] and chosen in out.splitlines()[0]
    assert not field or json.loads(Path("out.json").read_bytes())[field] == lane


@pytest.mark.parametrize("line", ["run demo --on gpu", "run demo --strict", "compare demo -b gpu-fp16"])
def test_a_gpu_that_was_asked_for_is_never_replaced(line, cli, without_opengl):
    status, out, err = cli(line)
    assert (status, out) == (3, "") and "Use the lane cpu or ort-fused" in err


@pytest.mark.parametrize(
    ("words", "line"),
    [
        (["onnxscope", r"C:\cases\model.onnx"], r"onnxscope C:\cases\model.onnx"),
        (["onnxscope", r"My cases\it's", "ort:Dml,a=1"], r'''onnxscope "My cases\it's" "ort:Dml,a=1"'''),
        (["onnxscope", "$it's"], "onnxscope '$it''s'"),
        ([r"C:\Program Files\python.exe", "-m"], r'& "C:\Program Files\python.exe" -m'),
    ],
)
def test_a_printed_command_suits_the_shell(words, line, monkeypatch):
    monkeypatch.setattr("sys.platform", "win32")
    assert text.command(words) == line
    monkeypatch.setattr("sys.platform", "darwin")
    assert shlex.split(text.command(words)) == words


def test_direction_marks_and_escapes_reach_neither_the_terminal_nor_the_page(cli):
    model, marks = one_node("Neg", ramp(3))[0], "\x1b\x07\x9b\u202e\u2066\u200f\u061c\u2028"
    model.graph.node[0].name = model.graph.node[0].output[0] = model.graph.output[0].name = f"a{marks}b"
    onnx.save(model, "model.onnx")
    out = cli("compare model.onnx -b numpy --html out.html")[1] + cli("run model.onnx --on cpu")[1]
    for shown in (out, Path("out.html").read_text("utf-8")):
        assert set(marks).isdisjoint(shown) and r"a\x1b\x07\x9b\u202e" in shown
