import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import onnxscope
from onnxscope.analysis.half.convert import to_half
from onnxscope.formats import models
from onnxscope_resources import demo
from tests.support import conformance
from tests.support.control import deciding, looping, node
from tests.support.graphs import assert_same, declare, model_of, on_onnxruntime, ramp, typed


def types(model):
    graph = onnx.shape_inference.infer_shapes(model, strict_mode=True).graph
    found = {info.name: info.type.tensor_type.elem_type for info in (*graph.input, *graph.value_info, *graph.output)}
    return found | {tensor.name: tensor.data_type for tensor in graph.initializer}


def convert(model, feeds, **choices):
    """Asserts that the result is valid, has the same interface, and gives what the original does."""
    half = to_half(typed(model, feeds), **choices)
    onnx.checker.check_model(half, full_check=True)
    assert (half.graph.input, half.graph.output) == (model.graph.input, model.graph.output)
    for actual, expected in zip(on_onnxruntime(half, feeds), on_onnxruntime(model, feeds), strict=True):
        assert_same(actual, expected, 1e-2, 1e-2)
    return half


def test_tensors_keep_their_names_and_only_kept_nodes_and_sizes_stay_float32():
    model = demo.build()
    power = [n.name for n in model.graph.node].index(demo.FAULT)
    before, after = types(model), types(convert(model, demo.inputs(), keep=[power]))
    single = {name for name in before if after[name] == TensorProto.FLOAT}
    assert single == {"image", "stylised", "up.scales", "norm1.two", "/norm1/Pow_output_0"}


def test_a_plain_cast_makes_a_mask_infinite_and_a_clamp_does_not():
    feeds = {"x": np.float32([0, 1])}
    low = numpy_helper.from_array(np.float32([-3.4e38]))
    nodes = [
        node("Constant", [], ["low"], value=low),
        node("Mul", ["x", "low"], ["y"]),
        node("Shape", ["x"], ["shape"]),
        node("ConstantOfShape", ["shape"], ["z"], value=low),
    ]
    model = model_of(nodes, feeds, ["y", "z"])
    plain = onnxscope.run(to_half(model), feeds, on="cpu")
    np.testing.assert_array_equal([plain["y"], plain["z"]], [[np.nan, -np.inf], [-np.inf, -np.inf]])
    fixed = onnxscope.run(to_half(model, clamp={"low": 1e4, "z": -100}), feeds, on="cpu")
    np.testing.assert_array_equal([fixed["y"], fixed["z"]], [[0, -1e4], [-100, -100]])
    with pytest.raises(onnxscope.InputError, match="no float32 constant 'x'"):
        to_half(model, clamp={"x": 1})


def test_a_kept_node_gets_every_digit_of_a_weight_that_others_read_in_float16():
    feeds, w = {"x": np.float32([1])}, np.float32([1.0001])
    model = model_of([node("Mul", ["x", "w"], ["y"]), node("Mul", ["x", "w"], ["z"])], feeds, ["y", "z"], {"w": w})
    outputs = onnxscope.run(convert(model, feeds, keep=[0]), feeds, on="cpu")
    assert (outputs["y"], outputs["z"]) == (w, 1)


def test_sizes_worked_out_in_floats_stay_exact():
    feeds = {"x": np.zeros(4099, np.float32)}
    nodes = [
        node("Size", ["x"], ["n"]),
        node("Cast", ["n"], ["f"], to=TensorProto.FLOAT),
        node("Mul", ["f", "one"], ["limit"]),
        node("Range", ["one", "limit", "one"], ["steps"]),
        node("Floor", ["f"], ["floored"]),
        node("Cast", ["floored"], ["again"], to=TensorProto.INT64),
    ]
    half = convert(model_of(nodes, feeds, ["steps", "again"], {"one": np.float32(1)}), feeds)
    outputs = onnxscope.run(half, feeds, on="cpu")
    assert (outputs["steps"].size, outputs["again"]) == (4098, 4099)


@pytest.mark.parametrize("build", [looping, deciding])
def test_any_nodes_of_bodies_and_functions_can_be_kept(build):
    random = np.random.default_rng(0)
    for share in (0, 0.3, 0.5, 0.5, 0.7, 1):
        half = convert(*build(), keep=np.flatnonzero(random.random(20) < share).tolist())
        bodies = [attribute.g for n in half.graph.node for attribute in n.attribute if attribute.HasField("g")]
        assert share not in (0, 1) or any(n.op_type == "Cast" for body in bodies for n in body.node) == (share == 0)


def test_a_function_called_twice_gives_the_outputs_and_its_weights_are_halved():
    steps = [node("MatMul", ["a", "b"], ["t"]), node("Tanh", ["t"], ["c"]), node("Neg", ["c"], ["d"])]
    layer = helper.make_function("local", "Layer", ["a", "b"], ["c", "d"], steps, [helper.make_opsetid("", 18)])
    calls = [
        node("Layer", ["x", "w"], ["t", "u"], domain="local"),
        node("Layer", ["u", "w"], ["y", "c"], domain="local"),
    ]
    feeds = {"x": ramp(2, 3) / 5}
    model = model_of(calls, feeds, ["t", "y"], {"w": ramp(3, 3) / 9}, functions=[layer])
    assert types(convert(model, feeds))["w"] == TensorProto.FLOAT16


def test_unsorted_nodes_shared_names_and_outputs_that_are_also_read():
    feeds = {"x": ramp(3)}
    nodes = [node("Add", ["y", "y_fp16"], ["z"], "n"), node("Neg", ["x"], ["y"], "n"), node("Abs", ["x"], ["y_fp16"])]
    model = model_of(nodes, feeds, [], {"w": ramp(3)})
    model.graph.output.extend(declare(name, ramp(3)) for name in ("y", "z", "x", "w"))
    for keep in ([], [0], [1]):
        half = to_half(model, keep)
        onnx.checker.check_model(half, full_check=True)
        np.testing.assert_array_equal(on_onnxruntime(half, feeds), [-ramp(3), np.zeros(3), ramp(3), ramp(3)])


def test_a_small_input_with_a_default_can_still_be_fed_and_a_listed_weight_is_halved():
    feeds, weights = {"x": ramp(32)}, {"gain": np.float32([2]), "w": ramp(32)}
    model = model_of(
        [node("Mul", ["x", "gain"], ["t"]), node("Add", ["t", "w"], ["y"])], feeds | weights, ["y"], weights
    )
    half = to_half(typed(model, feeds))
    onnx.checker.check_model(half, full_check=True)
    assert types(half)["w"] == TensorProto.FLOAT16
    assert_same(on_onnxruntime(half, feeds)[0], 3 * ramp(32))
    assert_same(on_onnxruntime(half, feeds | {"gain": np.float32([4])})[0], 5 * ramp(32))


def test_external_data_is_read_and_large_weights_are_written_outside(tmp_path, monkeypatch):
    onnx.save(demo.build(), tmp_path / "in.onnx", save_as_external_data=True, size_threshold=0, convert_attribute=True)
    half = to_half(tmp_path / "in.onnx")
    expected = on_onnxruntime(to_half(demo.build()), demo.inputs())[0]
    monkeypatch.setattr(models, "INLINE_BYTES", 0)
    (tmp_path / "elsewhere").mkdir()
    out = tmp_path / "elsewhere/out.onnx"
    models.write_model(half, out)
    onnx.checker.check_model(out, full_check=True)
    assert out.stat().st_size < 10_000 < out.with_suffix(".onnx.data").stat().st_size
    assert_same(on_onnxruntime(out, demo.inputs())[0], expected, 0, 0)


@pytest.mark.full
def test_every_conformance_model_stays_valid():
    for case in conformance.cases().values():
        half = to_half(case.model)
        onnx.checker.check_model(half, full_check=True)
        assert (half.graph.input, half.graph.output) == (case.model.graph.input, case.model.graph.output), case.name
