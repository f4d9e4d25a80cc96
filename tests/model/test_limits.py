"""What an untrusted or a very large model may ask for."""

import os
import subprocess
import sys
import tracemalloc

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import onnxscope
from onnxscope.model import load
from tests.support.control import body, node
from tests.support.graphs import model_of, one_node, ramp

X = {"x": ramp(2)}
COLUMN, ROW, IMAGE = np.ones((100_000, 1), np.float32), np.ones((1, 100_000), np.float32), ramp(1, 1, 2, 2)
HUGE = np.int64([100_000, 100_000])


@pytest.fixture
def little_memory():
    """The test must not allocate what its model asks for."""
    tracemalloc.start()
    yield
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 64 << 20


def external(tmp_path, dims, **entries):
    model = model_of([node("Gather", ["w", "row"], ["y"])], {}, ["y"], {"row": np.int64(-1)})
    weight = model.graph.initializer.add(name="w", data_type=1, dims=dims, data_location=TensorProto.EXTERNAL)
    for key, value in {"location": "w.data", **entries}.items():
        weight.external_data.add(key=key, value=str(value))
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    return tmp_path / "model.onnx"


def test_a_model_of_12_gb_opens_and_runs_without_reading_its_weights(tmp_path):
    path = external(tmp_path, [3 << 20, 1024])
    with (tmp_path / "w.data").open("wb") as file:
        file.seek((12 << 30) - 4096)
        file.write(ramp(1024).tobytes())
    program = (
        "import sys, pathlib, onnxscope; from onnxscope.model import load; load(sys.argv[1]).infer_signatures();"
        "print(*(onnxscope.run(sys.argv[1], on=on)['y'].sum() for on in ('cpu', 'gpu')));"
        "print(pathlib.Path('/proc/self/status').read_text().split('VmHWM:')[1].split()[0])"
    )
    *sums, kilobytes = subprocess.check_output([sys.executable, "-c", program, path], text=True).split()
    assert sums == [str(ramp(1024).sum())] * 2 and int(kilobytes) < 600_000


def test_a_file_past_2_gb_is_refused_unread(tmp_path, little_memory):
    with (tmp_path / "model.onnx").open("wb") as file:
        file.truncate(3 << 30)
    with pytest.raises(onnxscope.InputError, match="Export the model with external data"):
        load(tmp_path / "model.onnx")


@pytest.mark.parametrize(
    ("dims", "entries", "message"),
    [
        ([-1], {}, "its shape is"),
        ([2], {"offset": -4}, "does not agree"),
        ([2], {"length": 4}, "does not agree"),
        ([2], {"location": "pipe"}, "not a file"),
        ([2], {"location": "loop"}, "Cannot read external data"),
    ],
)
def test_external_data_that_makes_no_sense(dims, entries, message, tmp_path):
    (tmp_path / "w.data").write_bytes(bytes(16))
    (tmp_path / "loop").symlink_to("loop")
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(onnxscope.InputError, match=message):
        load(external(tmp_path, dims, **entries))


@pytest.mark.parametrize("on", ["cpu", "numpy", "gpu", "ort:CPU"])
@pytest.mark.parametrize(
    ("op", "inputs", "attributes"),
    [
        ("ConstantOfShape", [HUGE], {}),
        ("Expand", [ramp(1), HUGE], {}),
        ("Tile", [ramp(1, 2), HUGE], {}),
        ("Range", [np.int64(0), np.int64(10**10), np.int64(1)], {}),
        ("Range", [np.float32(0), np.float32(1), np.float32(1e-10)], {}),
        ("Resize", [IMAGE, None, np.float32([1, 1, 1e5, 1e5])], {}),
        ("Resize", [IMAGE, None, None, HUGE], {"axes": [2, 3]}),
        ("Pad", [ramp(1, 1), np.tile(HUGE, 2)], {}),
        ("OneHot", [np.int64([1]), np.int64(10**10), ramp(2)], {}),
        ("RandomNormal", [], {"shape": HUGE.tolist()}),
        ("ConvTranspose", [IMAGE, IMAGE], {"strides": HUGE.tolist()}),
        ("Add", [COLUMN, ROW], {}),
        ("MatMul", [COLUMN, ROW], {}),
        ("MatMul", [COLUMN[:, :0], ROW[:0]], {}),
        ("Gather", [ROW, np.zeros(100_000, np.int64)], {}),
    ],
)
def test_a_huge_result_is_refused_before_it_is_allocated(op, inputs, attributes, on):
    with pytest.raises(onnxscope.NodeError, match=rf"The result of {op}#0 .* past the limit of 2,147,483,648"):
        onnxscope.run(*one_node(op, *inputs, **attributes), on=on)


def test_a_huge_sparse_weight_is_refused(little_memory):
    model = model_of([], {}, ["w"])
    parts = numpy_helper.from_array(ramp(1), "w"), numpy_helper.from_array(np.int64([0]))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, HUGE.tolist()))
    with pytest.raises(onnxscope.InputError, match=r"'w' would be 100000×100000, past the limit"):
        load(model)


def test_functions_that_stand_for_billions_of_nodes_are_refused(little_memory):
    def calls(level):
        op = {"op_type": f"F{level}", "domain": "local"} if level else {"op_type": "Neg"}
        return [node(inputs=["x"], outputs=["t"], **op), node(inputs=["t"], outputs=["y"], **op)]

    functions = [helper.make_function("local", f"F{i + 1}", ["x"], ["y"], calls(i), []) for i in range(40)]
    with pytest.raises(onnxscope.InputError, match="over 2,000,000 nodes"):
        load(model_of(calls(40), X, ["y"], functions=functions))


@pytest.mark.parametrize("trips", ["", "many"])
def test_a_loop_that_cannot_end_in_time_is_refused_at_once(trips):
    steps = body([node("Identity", ["go"], ["again"]), node("Neg", ["x"], ["row"])], ["i", "go"], ["again", "row"])
    model = model_of([node("Loop", [trips, ""], ["y"], body=steps)], X, ["y"], {"many": np.int64(2**62)})
    with pytest.raises(onnxscope.NodeError, match="would run more than 1,000,000 iterations"):
        onnxscope.run(model, X, on="cpu")


@pytest.mark.parametrize(
    ("value", "opset", "message"),
    [({"value": "words"}, 18, "no value"), ({"value_int": 0.5}, 18, "no value"), ({"value_int": 1}, 2**40, "opset")],
)
def test_constants_and_opsets_that_onnx_does_not_define(value, opset, message):
    with pytest.raises(onnxscope.InputError, match=message):
        load(model_of([node("Constant", [], ["y"], **value)], {}, ["y"], opset=opset))


@pytest.mark.parametrize("name", [b"Neg", b"result", b"step"])
def test_a_name_that_is_not_text_is_refused(name, tmp_path):
    data = model_of([node("Neg", ["x"], ["result"], "step")], X, ["result"]).SerializeToString()
    (tmp_path / "model.onnx").write_bytes(data.replace(name, b"\xff" + name[1:]))
    with pytest.raises(onnxscope.InputError, match="is not UTF-8"):
        load(tmp_path / "model.onnx")


@pytest.mark.parametrize(
    ("broken", "message"),
    [
        (node("Swizzle", ["t"], ["y"], "bad", domain="my.ops"), "my.ops.Swizzle.*no such operator"),
        (node("Rleu", ["t"], ["y"], "bad"), "Rleu.*no such operator"),
        (node("Add", ["t"], ["y"], "bad"), "bad .Add. cannot run.*input"),
        (node("Concat", ["t", "t"], ["y"], "bad", axis=5), "bad .Concat. cannot run"),
        (node("Gather", ["t", "far"], ["y"], "bad"), "bad .Gather. cannot run.*(bounds|range)"),
    ],
)
@pytest.mark.parametrize("on", ["cpu", "gpu"])
def test_a_model_that_fails_the_checker_runs_up_to_its_bad_node(broken, message, on):
    model = model_of([node("Neg", ["x"], ["t"]), broken], X, ["y"], {"far": np.int64([9])})
    with pytest.raises(onnx.checker.ValidationError):
        onnx.checker.check_model(model)
    assert load(model).infer_signatures()["x"].shape == (2,)
    with onnxscope.Debugger(model, X, a=on, b=None) as debugger:
        with pytest.raises(onnxscope.NodeError, match=message):
            debugger.run()
        assert debugger.tensor("t", lane="a").tolist() == [0, -1]


@pytest.mark.parametrize("on", ["cpu", "numpy", "gpu"])
def test_a_region_with_endless_samples_is_refused(on):
    with pytest.raises(onnxscope.NodeError, match=r"sampling_ratio of .* past the limit"):
        onnxscope.run(*one_node("RoiAlign", ramp(1, 1, 4, 4), ramp(1, 4), [0], sampling_ratio=2**62), on=on)


def test_a_model_that_breaks_shape_inference_keeps_its_declared_shapes():
    steps = body([node("Identity", ["go"], ["again"])], ["i", "go"], ["again"])
    assert load(model_of([node("Loop", [], ["y"], body=steps)], X, ["y"])).infer_signatures()["x"].shape == X["x"].shape
