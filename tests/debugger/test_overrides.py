"""Nodes that run in fp32, as in lane A, with another attribute or with an edited shader; and the model of all that."""

from contextlib import closing

import numpy as np
import onnx
import pytest
from onnx import helper
from onnxruntime import quantization

import onnxscope
from onnxscope import InputError, NodeError
from onnxscope.analysis.half.convert import to_half
from onnxscope.analysis.report import conclude
from onnxscope.analysis.tried import tried_model
from onnxscope.backends.gpu.device import Device
from onnxscope.backends.gpu.shader import complaints
from onnxscope.debugger import overrides
from onnxscope.errors import ShaderError
from onnxscope.formats.recording.playback import Playback
from onnxscope.formats.recording.save import save_recording
from onnxscope.model import load
from onnxscope.tensors import to_host
from onnxscope_app.job import Job
from tests.support import faults
from tests.support.graphs import model_of, on_onnxruntime, one_node, ramp, typed
from tests.support.planting import plant
from tests.support.tracing import finished

X = np.float32([[1, -2, 3], [4, 5, -300]])


def squares():
    """It overflows float16 between its first two nodes. The last two have the same shader."""
    nodes = [
        helper.make_node("Mul", ["x", "x"], ["squared"], "square"),
        helper.make_node("Sqrt", ["squared"], ["size"], "root"),
        helper.make_node("Add", ["size", "x"], ["sum"], "add"),
        helper.make_node("Add", ["sum", "size"], ["y"], "again"),
    ]
    return typed(model_of(nodes, {"x": X}, ["y"]), {"x": X}), {"x": X}


def layers():
    random = np.random.default_rng(0)
    nodes = [
        helper.make_node("MatMul", ["x", "w"], ["product"], "first"),
        helper.make_node("Softmax", ["product"], ["shares"], "softmax", axis=1),
        helper.make_node("MatMul", ["shares", "v"], ["y"], "second"),
    ]
    x, w, v = random.normal(size=(3, 16, 16)).astype(np.float32)
    return typed(model_of(nodes, {"x": x}, ["y"], {"w": w, "v": v}), {"x": x}), {"x": x}


def try_it(stepper, trial, *names):
    list(trial(stepper, names[0], [stepper.model.find(name) for name in names]))


def result(stepper, lane="b"):
    return to_host(stepper.value("y", lane))


def step_of(stepper, name):
    return next(record for record in stepper.records if record.node.name == name)


def edit_shader(stepper, name, old, new):
    step = step_of(stepper, name)
    source = next(source for source in step.b.execution.shaders if old in source)
    list(overrides.with_shaders(stepper, step.index, "b", {source: source.replace(old, new)}))


def test_fp32_foretells_the_model_that_is_written_and_undo_takes_it_back():
    model, feeds = squares()
    with closing(finished(model, feeds, b="gpu-fp16")) as stepper:
        before = result(stepper)
        for name, verdict in (("square", "mismatch"), ("root", "match")):
            try_it(stepper, overrides.in_fp32, name)
            assert conclude(stepper).verdict == verdict and step_of(stepper, name).b.execution.placement == "gpu"
            onnx.checker.check_model(written := tried_model(stepper), full_check=True)
            with closing(finished(written, feeds, b=None)) as alone:
                np.testing.assert_array_equal(result(alone, "a"), result(stepper))
        assert [record.edited for record in stepper.records] == [True, True, False, False]
        assert "In lane B, root runs in fp32." in conclude(stepper).notes
        for _ in range(2):
            list(stepper.undo())
        np.testing.assert_array_equal(result(stepper), before)
        assert not any(record.edited for record in stepper.records)


def test_a_node_of_a_that_is_written_into_a_twin_feeds_both_an_output_and_its_readers():
    feeds = {"x": np.float32([1, 2, 3])}
    model, wrong = (
        model_of(
            [helper.make_node(op, ["x"], ["t"], "first"), helper.make_node("Neg", ["t"], ["y"])], feeds, ["t", "y"]
        )
        for op in ("Abs", "Exp")
    )
    with onnxscope.Debugger(model, feeds, model_b=to_half(typed(wrong, feeds))) as debugger:
        debugger.run()
        stepper = debugger._stepper
        try_it(stepper, overrides.as_in_a, "first")
        np.testing.assert_array_equal(on_onnxruntime(tried_model(stepper), feeds), [[1, 2, 3], [-1, -2, -3]])


def test_the_node_that_rounds_an_fp32_result_to_inf_is_the_next_to_try():
    with closing(finished(*squares(), b="gpu-fp16")) as stepper:
        try_it(stepper, overrides.in_fp32, "square")
        (finding,) = conclude(stepper).findings
        assert finding.cause.startswith("root reads squared in float16, where its 90,000 does not fit.")
        assert finding.remedy == "Run root in fp32 too."


def test_a_node_in_fp32_has_the_files_weights():
    feeds = {"x": np.float32([0, 1e-3])}
    model = model_of([helper.make_node("Mul", ["x", "w"], ["y"], "scale")], feeds, ["y"], {"w": np.float32(1e6)})
    with closing(finished(model, feeds, b="gpu-fp16")) as stepper:
        assert stepper.records[0].suspect
        try_it(stepper, overrides.in_fp32, "scale")
        assert conclude(stepper).verdict == "match" and not stepper.records[0].suspect


def test_a_wrong_kernel_is_mended_by_running_it_as_in_lane_a(monkeypatch):
    plant(monkeypatch, {"root": lambda y: y + 1})
    with closing(finished(*squares(), memory=0)) as stepper:
        try_it(stepper, overrides.as_in_a, "add")
        assert conclude(stepper).blame == ["root"]
        try_it(stepper, overrides.as_in_a, "root")
        assert conclude(stepper).verdict == "match" and step_of(stepper, "root").b.execution.placement == "cpu"
        with pytest.raises(InputError, match="No lane lowers"):
            try_it(stepper, overrides.in_fp32, "root")
        with pytest.raises(InputError, match="cannot say"):
            tried_model(stepper)


@pytest.mark.parametrize("b", ["gpu", "numpy", "ort"])
def test_an_edited_attribute_gives_what_the_edited_model_does(b):
    model, feeds = layers()
    with closing(finished(model, feeds, b=b)) as stepper:
        list(overrides.with_attribute(stepper, stepper.model.find("softmax"), "b", "axis", " 0 "))
        (finding,) = conclude(stepper).findings
        assert "softmax runs with axis=0" in finding.cause and finding.remedy.startswith("Undo")
        model.graph.node[1].attribute[0].i = 0
        for found in (result(stepper), on_onnxruntime(tried_model(stepper), feeds)[0]):
            np.testing.assert_allclose(found, on_onnxruntime(model, feeds)[0], atol=1e-5)


def test_an_attribute_in_lane_a_tests_a_guess_about_a_dump(tmp_path):
    model, feeds = layers()
    np.savez(
        tmp_path / "dump.npz", **faults.every_tensor(faults.planted(model, 1, "wrong axis", [1, 1, 1], 1, 0), feeds)
    )
    with closing(finished(model, feeds, b=f"file:{tmp_path / 'dump.npz'}")) as stepper:
        with pytest.raises(InputError, match="cannot run again"):
            try_it(stepper, overrides.as_in_a, "softmax")
        list(overrides.with_attribute(stepper, stepper.model.find("softmax"), "a", "axis", "-2"))
        assert conclude(stepper).verdict == "match"


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [("axis", "1.5", "takes a whole number"), ("axis", "9", "cannot run"), ("mode", "x", "has no attribute")],
)
def test_a_bad_attribute_changes_nothing(name, value, words):
    with closing(finished(*layers(), b="cpu")) as stepper:
        with pytest.raises(InputError, match=words):
            overrides.with_attribute(stepper, stepper.model.find("softmax"), "b", name, value)
        assert not stepper.edits and conclude(stepper).verdict == "match"


@pytest.mark.parametrize("typed", ["1, 0, 1, 0", "[1 0 1 0]", "(1,0,1,0,)"])
def test_a_list_is_read_however_it_is_typed(typed):
    (node,) = load(one_node("MaxPool", ramp(1, 1, 4, 4), kernel_shape=[2, 2])[0]).graph.nodes
    assert overrides.parse_attribute(node, "pads", typed).ints == [1, 0, 1, 0]
    assert overrides.parse_attribute(node, "auto_pad", "'VALID'").s == b"VALID"
    assert overrides.parse_attribute(node, "pads", " ") is None


@pytest.mark.parametrize("form", ["fp16", "dynamic", "QDQ", "QOperator"])
def test_a_second_model_is_written_with_the_chosen_nodes_from_the_first(form, tmp_path):
    model, feeds = layers()
    onnx.save(model, source := tmp_path / "a.onnx")
    onnx.save(to_half(model), twin := tmp_path / "b.onnx")
    if form == "dynamic":
        quantization.quantize_dynamic(source, twin)
    elif form != "fp16":
        reader = type("Reader", (), {"get_next": staticmethod(iter([feeds, None]).__next__)})()
        quantization.quantize_static(source, twin, reader, quant_format=quantization.QuantFormat[form])
    with closing(finished(model, feeds, b="cpu", twin=twin)) as stepper:
        before = result(stepper)
        try_it(stepper, overrides.in_fp32, "first", "softmax")
        onnx.checker.check_model(written := tried_model(stepper), full_check=True)
        assert not np.array_equal(before, result(stepper))
        np.testing.assert_allclose(faults.session(written).run(None, feeds)[0], result(stepper), atol=2e-3)
        assert {"first", "softmax"} <= {node.name for node in written.graph.node}


@pytest.mark.parametrize("b", ["gpu", "gpu-fp16"])
def test_a_shader_edited_to_be_wrong_is_blamed_and_clears_on_revert(b):
    model, feeds = squares()[0], {"x": X / 8}
    with closing(finished(model, feeds, b=b, memory=0)) as stepper:
        before, original = result(stepper), step_of(stepper, "add").b.execution.shaders
        for old, new in (("= results;", "= results * 2.0;"), ("* 2.0;", "* 3.0;")):
            edit_shader(stepper, "add", old, new)
        report = conclude(stepper)
        assert report.blame == ["add"] and "add runs with an edited shader" in report.headline
        np.testing.assert_allclose(result(stepper), 3 * (abs(X) + X) / 8 + abs(X) / 8, rtol=2e-3)
        assert [record.edited for record in stepper.records] == [False, False, True, False]
        list(overrides.revert_shaders(stepper, stepper.model.find("add")))
        assert conclude(stepper).verdict == "match" and not stepper.edits
        assert step_of(stepper, "add").b.execution.shaders == original
        np.testing.assert_array_equal(result(stepper), before)


def test_what_an_edited_shader_does_not_write_is_nan_and_never_an_old_result(monkeypatch):
    monkeypatch.undo()  # The tests' own poison would hide it.
    with closing(finished(*one_node("Add", X, X), memory=0)) as stepper:
        (step,) = stepper.records
        edit_shader(stepper, step.node.name, "target[i] = results;", "if (i > 0) target[i] = results;")
        assert conclude(stepper).verdict == "mismatch"
        np.testing.assert_array_equal(to_host(stepper.value("y0", "b")).ravel(), [np.nan, *2 * X.ravel()[1:]])


def test_every_shader_of_a_product_can_be_edited_without_spoiling_its_packed_weights():
    with closing(finished(*layers())) as stepper:
        before, step = result(stepper), step_of(stepper, "second")
        for source in step.b.execution.shaders:
            list(overrides.with_shaders(stepper, step.index, "b", {source: source + "// a remark\n"}))
            assert source + "// a remark\n" in step_of(stepper, "second").b.execution.shaders
            np.testing.assert_array_equal(result(stepper), before)
            list(stepper.undo())
            step = step_of(stepper, "second")


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("= results;", "= resluts;", "resluts"),
        ("void kernel(int i) {", "uniform int more; void kernel(int i) { i += more;", "more"),
    ],
)
def test_a_shader_that_cannot_run_is_refused_at_its_line(old, new, words):
    with closing(finished(*squares())) as stepper:
        with pytest.raises(ShaderError) as caught:
            edit_shader(stepper, "add", old, new)
        line = min(caught.value.messages)
        assert new in caught.value.source.splitlines()[line - 1] and words in caught.value.messages[line]
        assert not stepper.edits and conclude(stepper).verdict == "match"


@pytest.mark.parametrize("log", ["0:12(5): error: no x", "0(12) : error C1008: no x", "ERROR: 0:12: no x"])
def test_each_drivers_log_is_read(log):
    assert complaints(f"GLSL Compiler failed\n\n0:3(1): warning: old\n{log}\n") == {12: "no x"}


def test_the_cpu_never_stands_in_for_an_edited_shader(monkeypatch):
    with closing(finished(*squares())) as stepper:
        monkeypatch.setattr(Device, "submit", None)
        with pytest.raises(NodeError, match="edited shader"):
            edit_shader(stepper, "add", "= results;", "= -results;")


def test_a_recording_shows_an_edited_shader_and_never_runs_it(tmp_path, monkeypatch):
    with closing(finished(*squares())) as stepper:
        edit_shader(stepper, "add", "= results;", "= -results;")
        save_recording(stepper, tmp_path / "run.onnxscope", conclude(stepper))
    monkeypatch.setattr(Device, "launch", None)
    job = Job(str(tmp_path / "run.onnxscope"))
    with closing(job.run(job.load())) as playback:
        assert isinstance(playback, Playback) and list(playback.finish())
        step = step_of(playback, "add")
        assert step.edited and "= -results;" in step.b.execution.shaders[0] and not playback.edits
        assert conclude(playback).blame == ["add"]
