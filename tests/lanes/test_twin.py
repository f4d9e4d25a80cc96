"""Two models. The twins come from onnxruntime's own optimiser and quantiser where those can make them."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto
from onnxruntime import quantization

import onnxscope
from onnxscope.analysis.half.convert import to_half
from onnxscope.backends.gpu.backend import GpuBackend
from onnxscope.lanes.twin.codec import Codec
from onnxscope_resources import demo
from tests.support import quantised as made
from tests.support.control import body, looping, node
from tests.support.graphs import assert_same, model_of, on_onnxruntime, ramp
from tests.support.twins import renamed, reweighted


def network(outlier=1.0):
    """Conv, BatchNormalization and Relu twice, then two MatMuls, the last of which reads one very large channel."""
    random, nodes, weights, x = np.random.default_rng(0), [], {}, "x"

    def add(name, op, *parameters, **attributes):
        nonlocal x
        names = [f"{name}.{i}" for i in range(len(parameters))]
        weights.update(zip(names, map(np.float32, parameters), strict=True))
        nodes.append(node(op, [x, *names], [x := f"{name}.out"], name, **attributes))

    for i in range(2):
        add(f"conv{i}", "Conv", random.normal(0, 0.3, (4, 4, 3, 3)), pads=[1] * 4)
        add(f"norm{i}", "BatchNormalization", *random.uniform(0.5, 1.5, (4, 4)))
        add(f"relu{i}", "Relu")
    add("flatten", "Flatten", axis=2)
    widen, narrow = random.normal(0, 0.2, (36, 200)), random.normal(0, 0.2, (200, 8))
    widen[:, 5] *= outlier
    narrow[5] /= outlier
    add("widen", "MatMul", widen)
    add("narrow", "MatMul", narrow)
    feeds = {"x": random.standard_normal((1, 4, 6, 6), np.float32)}
    return onnx.shape_inference.infer_shapes(model_of(nodes, feeds, [x], weights)), feeds


def tied():
    """A decoder's two ends, which share one large weight: tokens are looked up in its transpose."""
    random = np.random.default_rng(0)
    nodes = [
        node("Transpose", ["table"], ["rows"], "turn"),
        node("Gather", ["rows", "ids"], ["embedded"], "look"),
        node("Tanh", ["embedded"], ["hidden"], "tanh"),
        node("MatMul", ["hidden", "table"], ["scores"], "head"),
        node("MatMul", ["scores", "rows"], ["mixed"], "mix"),
    ]
    feeds, weights = {"ids": np.int64([3, 1500, 7])}, {"table": np.float32(random.normal(0, 0.1, (64, 2048)))}
    return onnx.shape_inference.infer_shapes(model_of(nodes, feeds, ["scores", "mixed"], weights)), feeds


@pytest.mark.parametrize("lane", ["cpu", "gpu"])
def test_a_large_transposed_weight_in_half_precision_is_shown_in_full_and_accuses_nobody(lane):
    model, feeds = tied()
    with onnxscope.Debugger(model, feeds, b=lane, model_b=to_half(model)) as debugger:
        report = debugger.report()
        assert_same(debugger.tensor("rows", "b"), debugger.tensor("rows", "a").astype(np.float16).astype(np.float32))
    assert (report.verdict, report.suspects) == ("match", [])
    assert next(each for each in report.nodes if each.name == "look").worst.local.identical


def test_a_gpu_lane_takes_a_twins_large_transposed_weight_for_the_local_error(monkeypatch):
    model, feeds = tied()
    places, run = set(), GpuBackend.run
    monkeypatch.setattr(GpuBackend, "run", lambda *given: (result := run(*given), places.add(result[1].placement))[0])
    assert onnxscope.compare(model, feeds, a="gpu", model_b=to_half(model)).verdict == "match"
    assert places == {"gpu"}


def test_a_wrong_lookup_in_a_large_transposed_weight_is_blamed_on_the_lookup():
    model, feeds = tied()
    twin = to_half(model)
    look = next(each for each in twin.graph.node if each.name == "look")
    look.input[1] = "shifted"
    twin.graph.node.insert(0, node("Neg", ["ids"], ["shifted"], "shift"))
    assert onnxscope.compare(model, feeds, b="cpu", model_b=twin).blame == ["look"]


def optimised(model, tmp_path):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(tmp_path / "optimised.onnx")
    onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    return onnx.load(tmp_path / "optimised.onnx")


def quantised(model, feeds, form, tmp_path):
    static = {"activation_type": quantization.QuantType.QUInt8, "per_channel": True}
    settings = {"op_types_to_quantize": ["MatMul"]} if form == "dynamic" else static
    return made.quantised(optimised(model, tmp_path), [feeds], form, reduce_range=True, **settings)


def tapped():
    """Three products, the first of which is an output as well."""
    random = np.random.default_rng(0)
    nodes = [node("MatMul", [x, f"w{i}"], [f"t{i}"], f"dense{i}") for i, x in enumerate(["x", "t0", "t1"])]
    weights = {f"w{i}": np.float32(random.normal(0, 0.25, (16, 16))) for i in range(3)}
    feeds = {"x": random.standard_normal((32, 16), np.float32)}
    return onnx.shape_inference.infer_shapes(model_of(nodes, feeds, ["t0", "t2"], weights)), feeds


@pytest.mark.parametrize("rename", [lambda model: model, renamed], ids=["names kept", "names lost"])
@pytest.mark.parametrize("form", ["fp16", "QDQ", "QOperator"])
def test_a_fault_behind_an_output_is_not_laid_on_the_node_that_reads_it_too(form, rename, tmp_path):
    model, feeds = tapped()
    wrong = reweighted(model, "w0", lambda w: w[::-1].copy())
    twins = [to_half(each) if form == "fp16" else quantised(each, feeds, form, tmp_path) for each in (model, wrong)]
    assert onnxscope.compare(model, feeds, model_b=rename(twins[0])).verdict == "match"
    report = onnxscope.compare(model, feeds, model_b=rename(twins[1]))
    assert [entry.name for entry in report.suspects] == report.blame == ["dense0"]


def block():
    """Conv and Relu, then a residual Conv, Add and Relu whose result is an output too, and a transposed Gemm."""
    random = np.random.default_rng(0)
    nodes = [
        node("Conv", ["x", "w1"], ["c1"], "conv1", pads=[1] * 4),
        node("Relu", ["c1"], ["r1"], "relu1"),
        node("Conv", ["r1", "w2"], ["c2"], "conv2", pads=[1] * 4),
        node("Add", ["c2", "x"], ["sum"], "add"),
        node("Relu", ["sum"], ["features"], "relu2"),
        node("Flatten", ["features"], ["flat"], "flatten"),
        node("Gemm", ["flat", "w3", "b3"], ["y"], "head", transB=1),
    ]
    shapes = {"w1": (8, 8, 3, 3), "w2": (8, 8, 3, 3), "w3": (10, 128), "b3": (10,)}
    weights = {name: np.float32(random.normal(0, 0.12, shape)) for name, shape in shapes.items()}
    feeds = {"x": random.standard_normal((4, 8, 4, 4), np.float32)}
    return onnx.shape_inference.infer_shapes(model_of(nodes, feeds, ["features", "y"], weights)), feeds


@pytest.mark.parametrize("form", ["QDQ", "QOperator"])
def test_a_relu_that_is_folded_into_a_range_neither_makes_a_suspect_nor_takes_the_blame_alone(form, tmp_path):
    model, feeds = block()
    twin = quantised(model, feeds, form, tmp_path)
    report = onnxscope.compare(model, feeds, model_b=twin)
    assert (report.verdict, report.suspects) == ("match", [])
    (finding,) = onnxscope.compare(model, feeds, model_b=reweighted(twin, "w1_scale", lambda s: s * 2)).findings
    assert finding.cause.startswith("relu1, judged together with conv1, is quantised, and its weights do the harm: w1")


def test_another_operator_in_a_quantised_stretch_is_named(tmp_path):
    model, feeds = block()
    twin = quantised(model, feeds, "QDQ", tmp_path)
    next(each for each in twin.graph.node if each.name == "add").op_type = "Sub"
    assert "has add (Sub) in place of add (Add)" in onnxscope.compare(model, feeds, model_b=twin).headline


def test_a_relu_that_the_twin_lacks_is_not_taken_for_one_that_is_folded_into_a_range(tmp_path):
    model, feeds = block()
    without = onnx.ModelProto.FromString(model.SerializeToString())
    del without.graph.node[1]
    without.graph.node[1].input[0] = "c1"
    report = onnxscope.compare(model, feeds, model_b=quantised(without, feeds, "QDQ", tmp_path))
    assert "reads relu1 (Relu), which model B lacks" in report.headline


@pytest.mark.parametrize("form", ["QDQ", "QOperator"])
@pytest.mark.parametrize("stretched", [1, 1.5], ids=["one range", "two ranges"])
def test_two_quantised_models_do_not_read_each_others_codes_on_another_grid(form, stretched):
    model, feeds = block()
    kind = quantization.QuantType.QInt8 if stretched == 1 else quantization.QuantType.QUInt8
    a = made.quantised(model, [feeds], "QDQ", activation_type=kind, reduce_range=True)
    samples = [{"x": feeds["x"] * np.float32(stretched)}]
    b = made.quantised(model, samples, form, activation_type=quantization.QuantType.QUInt8, reduce_range=True)
    report = onnxscope.compare(a, feeds, model_b=b)
    assert (report.verdict, report.suspects) == ("match", [])
    assert any("compare each with the float original" in note for note in report.notes)


def test_a_fused_quantised_model_is_matched_by_structure_with_its_unfused_form(tmp_path):
    model, feeds = tapped()
    a, b = (quantised(model, feeds, form, tmp_path) for form in ("QOperator", "QDQ"))
    report = onnxscope.compare(a, feeds, model_b=reweighted(b, "w1_quantized", lambda w: w[::-1].copy()))
    assert report.blame == ["dense1_quant"]
    assert "as model A has them" in report.notes[0]


def test_a_change_that_barely_brings_a_quantised_stretch_within_tolerance_is_no_cure():
    random = np.random.default_rng(0)
    w = np.float32(random.normal(size=(16, 16)))
    head, grid = "(float[32,16] x) => (float[32,16] y)", {"s": np.float32(0.04), "z": np.int8(0)}
    body = "q = QuantizeLinear(x, s, z) d = DequantizeLinear(q, s, z) p = MatMul(d, v) y = Mul(p, k)"
    twin = made.parsed(f"{head} {{ {body} }}", v=w * np.float32(1.18), k=np.float32(1.03), **grid)
    a = made.parsed(f"{head} {{ y = MatMul(x, w) }}", w=w)
    report = onnxscope.compare(a, {"x": random.standard_normal((32, 16), np.float32)}, model_b=twin)
    assert report.verdict == "mismatch" and "extra node" not in report.headline
    a = made.parsed(f"{head} {{ r = Clip(x, low) y = MatMul(r, w) }}", w=w, low=np.float32(-9))
    twin = made.parsed(f"{head} {{ {body} }}", v=w * np.float32(1.22), k=np.float32(1), **grid)
    report = onnxscope.compare(a, {"x": random.standard_normal((32, 16), np.float32)}, model_b=twin)
    assert report.verdict == "mismatch" and "lacks" not in report.headline


@pytest.mark.parametrize("form", ["QDQ", "QOperator"])
def test_a_square_weight_that_is_transposed_is_not_cleared(form, tmp_path):
    model, feeds = tapped()
    twin = quantised(reweighted(model, "w2", lambda w: w.T.copy()), feeds, form, tmp_path)
    assert "its weights do the harm: w2" in onnxscope.compare(model, feeds, model_b=twin).headline


def test_the_activations_are_not_accused_while_a_bias_is_unchecked(tmp_path):
    model, feeds = block()
    twin = quantised(reweighted(model, "b3", lambda b: b + 2), feeds, "QOperator", tmp_path)
    (finding,) = onnxscope.compare(model, feeds, model_b=twin).findings
    assert "activations" not in finding.cause and "its bias" in finding.remedy


def test_a_wrong_scale_on_an_outputs_own_dequantiser_is_seen_and_does_not_reach_the_other_readers(tmp_path):
    model, feeds = tapped()
    twin = quantised(model, feeds, "QOperator", tmp_path)
    last = next(each for each in twin.graph.node if each.output[0] == "t0")
    twin.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(0.5), "other"))
    last.input[1] = "other"
    with onnxscope.Debugger(model, feeds, model_b=twin) as debugger:
        assert (debugger.report().verdict, debugger.report().blame) == ("mismatch", ["dense0"])
        for name, expected in zip(["t0", "t2"], on_onnxruntime(twin, feeds), strict=True):
            assert_same(debugger.tensor(name), expected)


def test_a_fault_behind_a_narrowing_cast_is_not_laid_on_a_node_that_reads_past_it():
    nodes = [node("Exp", ["x"], ["t"], "exp"), node("Neg", ["t"], ["n"], "neg"), node("Sqrt", ["t"], ["r"], "root")]
    mixed = [
        node("Cosh", ["x"], ["wide"], "exp"),
        node("Cast", ["wide"], ["t"], to=TensorProto.FLOAT16),
        node("Neg", ["t"], ["narrow"], "neg"),
        node("Cast", ["narrow"], ["n"], to=TensorProto.FLOAT),
        node("Sqrt", ["wide"], ["r"], "root"),
    ]
    feeds = {"x": np.linspace(-2, 2, 40, dtype=np.float32)}
    report = onnxscope.compare(model_of(nodes, feeds, ["n", "r"]), feeds, model_b=model_of(mixed, feeds, ["n", "r"]))
    assert [entry.name for entry in report.suspects] == report.blame == ["exp"]


def test_an_empty_tensor_may_be_quantised():
    feeds = {"past": np.zeros((0, 8), np.float32), "x": ramp(3, 8)}
    pair = [node("QuantizeLinear", ["past", "s"], ["q"]), node("DequantizeLinear", ["q", "s"], ["d"])]
    model = model_of([node("Concat", ["past", "x"], ["y"], axis=0)], feeds, ["y"])
    twin = model_of([*pair, node("Concat", ["d", "x"], ["y"], axis=0)], feeds, ["y"], {"s": np.float32(0.01)})
    assert onnxscope.compare(model, feeds, model_b=twin).verdict == "match"


def test_a_model_matches_itself_under_other_names():
    model, feeds = demo.build(), demo.inputs()
    report = onnxscope.compare(model, feeds, model_b=renamed(model))
    assert (report.output_error.identical, report.unmatched, report.backends) == (True, (), {"a": "cpu", "b": "cpu"})
    assert all(entry.accumulated.identical for entry in report.nodes)


@pytest.mark.parametrize("rename", [lambda model: model, renamed], ids=["names kept", "names lost"])
def test_folded_nodes_are_judged_as_a_stretch(rename, tmp_path):
    model, feeds = network()
    twin = optimised(model, tmp_path)
    report = onnxscope.compare(model, feeds, model_b=rename(twin))
    assert (report.verdict, report.suspects, [n.name for n in report.unmatched]) == ("match", [], ["conv0", "conv1"])
    assert any(note.startswith("Not matched: 2 of 9 nodes") for note in report.notes)
    folded = [each for each in twin.graph.node if each.op_type == "Conv"][1].input[1]
    report = onnxscope.compare(model, feeds, model_b=rename(reweighted(twin, folded, lambda w: w[::-1])))
    assert report.blame == ["norm1"] and "from conv1 (Conv) back" in report.findings[0].remedy


@pytest.mark.parametrize("rename", [lambda model: model, renamed], ids=["names kept", "names lost"])
def test_the_fp16_twin_of_the_demo_is_blamed_on_its_overflow(rename):
    twin = rename(to_half(demo.build()))
    with onnxscope.Debugger(demo.build(), demo.inputs(), model_b=twin) as debugger:
        report = debugger.report()
        assert [entry.name for entry in report.suspects] == report.blame == [demo.FAULT]
        assert "overflows float16" in report.headline
        assert_same(
            debugger.tensor("stem.weight", "b"), debugger.tensor("stem.weight", "a").astype("f2").astype("f4"), 0, 0
        )


@pytest.mark.parametrize("form", ["QDQ", "QOperator", "dynamic"])
def test_a_quantised_twin_is_dequantised_and_its_outlier_found(form, tmp_path):
    model, feeds = network()
    twin = quantised(model, feeds, form, tmp_path)
    with onnxscope.Debugger(model, feeds, model_b=twin) as debugger:
        report = debugger.report()
        assert (report.verdict, report.suspects, report.tolerance) == ("match", [], 0.05)
        assert max(entry.accumulated_error or 0 for entry in report.nodes) < 0.05
        assert {"relu1", "widen", "narrow"}.isdisjoint(n.name for n in report.unmatched)
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        (expected,) = onnxruntime.InferenceSession(twin.SerializeToString(), options).run(None, feeds)
        assert_same(debugger.tensor("narrow.out", "b"), expected)

    model, feeds = network(outlier=100)
    report = onnxscope.compare(model, feeds, model_b=quantised(model, feeds, form, tmp_path))
    assert report.verdict == "mismatch" and set(report.blame) <= {"widen", "narrow"}
    errors = [effect.error for effect in report.ranking.values()]
    assert errors == sorted(errors, reverse=True)
    assert any("outliers in channel 5 (" in finding.cause for finding in report.findings)


def test_a_numbered_tensor_with_the_same_reader_is_the_same_tensor():
    first, last = node("Tanh", ["x"], ["val_1"], "first"), node("Neg", ["val_1"], ["y"], "last")
    doubled = [node("Tanh", ["x"], ["half"], "first"), node("Add", ["half", "half"], ["val_1"], "extra"), last]
    feeds = {"x": ramp(4, 8)}
    model, twin = (model_of(nodes, feeds, ["y"]) for nodes in ([first, last], doubled))
    assert onnxscope.compare(model, feeds, model_b=twin).blame == ["first"]


def test_feeds_are_cast_to_each_models_types():
    feeds = {"x": ramp(3), "i": np.int64([2, 0])}
    model = model_of([node("Gather", ["x", "i"], ["y"])], feeds, ["y"])
    narrow = {"values": np.float16(ramp(3)), "indices": np.int32([0, 0])}
    twin = model_of([node("Gather", ["values", "indices"], ["picked"])], narrow, ["picked"])
    with onnxscope.Debugger(model, feeds, model_b=twin, b="gpu") as debugger:
        assert debugger.report().verdict == "match"
        assert_same(debugger.tensor("y", "b"), np.float32([2, 0]))


def test_a_twins_weight_can_be_edited_and_an_unmatched_tensor_says_so(tmp_path):
    model, feeds = network()
    twin = reweighted(optimised(model, tmp_path), "widen.0", np.negative)
    with onnxscope.Debugger(model, feeds, model_b=twin) as debugger:
        assert debugger.report().blame == ["widen"]
        debugger.set_tensor("widen.0", debugger.tensor("widen.0", "a"), "b")
        assert debugger.report().verdict == "match"
        with pytest.raises(onnxscope.InputError, match=r"no tensor that matches 'conv0\.out'"):
            debugger.tensor("conv0.out", "b")


def test_a_twins_loop_is_one_stretch():
    model, feeds = looping()
    twin = reweighted(model, "three", lambda trips: trips)
    assert onnxscope.compare(model, feeds, model_b=twin).output_error.identical
    twin.graph.node[1].attribute[0].g.node[2].attribute[0].f = 3
    with onnxscope.Debugger(model, feeds, model_b=twin) as debugger:
        assert debugger.report().blame == ["loop"]
        assert_same(debugger.tensor("y", "b"), on_onnxruntime(twin, feeds)[0])


def test_random_nodes_draw_the_same_in_both_models():
    feeds = {"x": ramp(64)}
    model = model_of([node("RandomNormalLike", ["x"], ["r"]), node("Add", ["x", "r"], ["y"])], feeds, ["y"])
    assert onnxscope.compare(model, feeds, model_b=to_half(model)).verdict == "match"


def test_models_that_do_not_correspond_are_refused():
    model, feeds = network()
    other, _ = network()
    other.graph.input.append(onnx.helper.make_tensor_value_info("extra", TensorProto.FLOAT, [1]))
    with pytest.raises(onnxscope.InputError, match="needs the input 'extra'"):
        onnxscope.compare(model, feeds, model_b=other)


@pytest.mark.parametrize("outputs", [["P", "Q"], ["Q", "P"], ["Q"]])
def test_renamed_outputs_pair_by_value_in_any_order(outputs):
    feeds = {"x": ramp(8)}
    model = model_of([node("Neg", ["x"], ["p"]), node("Sqrt", ["x"], ["q"])], feeds, ["p", "q"])
    twin = model_of([node("Neg", ["x"], ["P"]), node("Sqrt", ["x"], ["Q"])], feeds, outputs)
    report = onnxscope.compare(model, feeds, model_b=twin)
    assert (report.verdict, report.suspects, report.unmatched) == ("match" if outputs[1:] else "inconclusive", [], ())


def test_an_input_that_the_twin_cannot_hold_is_named():
    feeds = {"x": np.float32([1, 1e6])}
    model = model_of([node("Sqrt", ["x"], ["y"], "root")], feeds, ["y"])
    report = onnxscope.compare(model, feeds, model_b=to_half(model))
    assert report.headline == "root reads x, whose 1000000 at [1] is inf in float16."


def test_the_less_precise_model_is_refused_as_the_reference():
    feeds = {"x": np.float32([1, 400])}
    model = model_of([node("Mul", ["x", "x"], ["t"]), node("Sqrt", ["t"], ["y"])], feeds, ["y"])
    with pytest.raises(onnxscope.InputError, match="Swap them"):
        onnxscope.compare(to_half(model), feeds, model_b=model)


def test_a_loop_whose_trip_count_differs_is_blamed():
    steps = [node("Neg", ["state"], ["next"]), node("Identity", ["go"], ["again"])]
    loop = node("Loop", ["n", "", "x"], ["y"], "loop", body=body(steps, ["i", "go", "state"], ["again", "next"]))
    feeds = {"x": ramp(4)}
    model, twin = (model_of([loop], feeds, ["y"], {"n": np.int64(n)}) for n in (2, 3))
    with onnxscope.Debugger(model, feeds, model_b=twin) as debugger:
        assert debugger.report().blame == ["loop"]
        with pytest.raises(onnxscope.InputError, match="no tensor that matches 'next'"):
            debugger.tensor("next", "b")


@pytest.mark.parametrize(
    ("theirs", "message"), [(np.int64([0, 0]), "shape 2, but has 1"), (np.int32([0]), "cannot hold")]
)
def test_an_input_that_the_twin_cannot_take_is_refused(theirs, message):
    feeds, negate = {"x": np.int64([2**40])}, [node("Neg", ["x"], ["y"])]
    with pytest.raises(onnxscope.InputError, match=f"Model B .* cannot take .*{message}"):
        onnxscope.compare(model_of(negate, feeds, ["y"]), feeds, model_b=model_of(negate, {"x": theirs}, ["y"]))


@pytest.mark.parametrize("axis", [None, 0, 1, -1])
def test_a_sample_of_a_quantised_tensor_is_that_of_the_whole(axis):
    random = np.random.default_rng(0)
    codes, at = random.integers(0, 256, (3, 4, 5), np.uint8), random.integers(0, 60, 20)
    count = () if axis is None else codes.shape[axis]
    scale, zero = np.float32(random.uniform(0.1, 1, count)), random.integers(0, 256, count, np.uint8)
    along = (1, 1, 1) if axis is None else [count if i == axis % 3 else 1 for i in range(3)]
    expected = np.float32((codes - np.float64(zero).reshape(along)) * scale.reshape(along))
    assert_same(Codec(codes.dtype, expected.dtype, scale, zero, axis or 0).sample(codes, at), expected.flat[at])
