"""Back to the source: modules, lines and repeated blocks."""

import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper

import onnxscope
from onnxscope.analysis.blocks import grids
from onnxscope.analysis.report import conclude
from onnxscope.formats.html.page import write_html
from onnxscope.model import load
from onnxscope.model.origins import Origin, origin, path
from tests.support import faults, real_models
from tests.support.graphs import exported_blocks, model_of
from tests.support.tracing import finished


def lone(doc_string=None, **properties):
    node = helper.make_node("Neg", ["x"], ["y"], "flat", doc_string)
    helper.set_metadata_props(node, {f"pkg.torch.onnx.{key}": value for key, value in properties.items()})
    return load(model_of([node], {"x": np.float32(1)}, ["y"])).graph.nodes[0]


def test_a_node_has_its_module_class_and_the_line_outside_pytorch():
    node = load(exported_blocks()[0]).find("node_2")
    assert origin(node) == Origin("blocks.1.mix", "torch.nn.Linear", "/home/me/net.py", 11, "return self.mix(x)")
    assert path(node) == "/blocks.1/mix/node_2"


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({}, "None"),
        ({"name_scopes": "not a list", "stack_trace": "File"}, "None"),
        ({"stack_trace": 'File "C:\\env\\site-packages\\lib\\m.py", line 7, in f\r\n  y = -x\r\n'}, "lib\\m.py:7"),
        (
            {"doc_string": "/lib/torch/nn/linear.py(114): forward\n/me/net.py(9): forward\n/me/run.py(2): <m>"},
            "/me/net.py:9",
        ),
        ({"name_scopes": "['', 'neg']", "class_hierarchy": "['net.Root', 'aten.neg.default']"}, "Root"),
    ],
)
def test_whatever_an_exporter_left_is_read(given, words):
    assert str(origin(lone(**given))) == words and path(lone(**given)) == "flat"


def test_the_blame_and_the_html_report_name_the_line(tmp_path):
    model, feeds = exported_blocks()
    with closing(
        finished(model, feeds, b="cpu", twin=faults.planted(model, 2, "wrong weight", [8, 8], 1, 0))
    ) as stepper:
        report = conclude(stepper)
        write_html(stepper, report, tmp_path / "report.html")
    assert report.headline.endswith("It comes from blocks.1.mix (Linear) at /home/me/net.py:11.")
    page = (tmp_path / "report.html").read_text()
    assert "<code>return self.mix(x)</code>" in page and "blocks.2.act (ReLU) at /home/me/net.py:12" in page


@pytest.mark.full
def test_a_fault_in_a_real_dynamo_export_names_its_line(tmp_path):
    script = Path(real_models.__file__).with_name("torch_blocks.py")
    subprocess.run([sys.executable, script, tmp_path / "model.onnx"], check=True)
    model, lines = onnx.load(tmp_path / "model.onnx"), script.read_text().splitlines()
    feeds = {"x": np.random.default_rng(0).normal(size=(8, 16)).astype(np.float32)}
    for position, node in enumerate(model.graph.node):
        twin = faults.planted(model, position, "dead channel", [8, 16], 1, position)
        report = onnxscope.compare(model, feeds, model_b=twin)
        (line,) = [number for number, code in enumerate(lines, 1) if code.endswith(f"# {node.op_type}")]
        assert report.blame == [node.name] and report.headline.endswith(f"at {script}:{line}.")
        assert f"It comes from blocks.{position // 4}" in report.headline
    assert [(len(grid.rows), len(grid.columns)) for grid in grids(load(model))] == [(3, 4)]


def test_blocks_are_found_by_their_modules_or_else_by_their_operators():
    model = exported_blocks()[0]
    (named,) = grids(load(model))
    assert named.rows == ["/blocks.0", "/blocks.1", "/blocks.2"]
    assert named.columns == [("mix", "MatMul", 0), ("act", "Relu", 0)]
    for node in model.graph.node:
        node.ClearField("metadata_props")
    (flat,) = grids(load(model))
    for grid in (named, flat):
        assert {at: node.id for at, node in grid.cells.items()} == {divmod(n, 2): n for n in range(6)}
    assert grids(load(model_of([helper.make_node("Neg", ["x"], ["y"])], {"x": np.float32(1)}, ["y"]))) == []


def test_minilm_is_six_layers_alike():
    grid = grids(load(real_models.minilm()[0]))[0]
    assert grid.rows == [f"/encoder/layer.{n}" for n in range(6)] and len(grid.cells) == 6 * len(grid.columns)
    assert ("attention/self", "Softmax", 0) in grid.columns
