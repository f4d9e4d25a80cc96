import gc
import weakref
from dataclasses import replace

import numpy as np
import pytest

import onnxscope
from onnxscope.backends.gpu import registry
from onnxscope.backends.gpu.ops.elementwise.pointwise import pointwise
from onnxscope.lanes.history import Slot
from onnxscope.lanes.lane import Lane
from onnxscope_resources import demo
from tests.support.control import body, node
from tests.support.graphs import model_of, one_node, ramp
from tests.support.planting import plant


def chain(length):
    feeds = {"t0": ramp(8) + 1}
    return model_of(
        [node("Neg", [f"t{i}"], [f"t{i + 1}"], f"n{i}") for i in range(length)], feeds, [f"t{length}"]
    ), feeds


def scaled(**errors):
    return {name: lambda y, error=error: y * (1 + error) for name, error in errors.items()}


def in_half(nodes, feeds, weights=None, outputs=("y",)):
    feeds = {name: np.float32(value) for name, value in feeds.items()}
    weights = {name: np.float32(value) for name, value in (weights or {}).items()}
    return onnxscope.compare(model_of(nodes, feeds, outputs, weights), feeds, b="gpu-fp16")


def test_the_demo_matches_in_fp32_and_overflows_in_fp16():
    report = onnxscope.compare(demo.build(), demo.inputs())
    assert (report.verdict, report.blame, report.suspects, report.fallbacks) == ("match", [], [], [])
    report = onnxscope.compare(demo.build(), demo.inputs(), b="gpu-fp16")
    assert (report.verdict, report.blame, len(report.suspects)) == ("mismatch", ["/norm1/Pow"], 1)
    assert "overflows float16" in report.headline and ") ^ 2 at [0, " in report.headline


def test_a_wrong_shader_is_named(monkeypatch):
    (kernel,) = registry.kernels()["Tanh"]
    softsign = replace(kernel, function=lambda gpu, x: pointwise(gpu, "a / (1.0 + abs(a))", x))
    monkeypatch.setitem(registry.kernels(), "Tanh", [softsign])
    report = onnxscope.compare(demo.build(), demo.inputs())
    assert report.blame == [entry.name for entry in report.suspects] == ["/head/Tanh"]
    assert "disagrees on equal inputs" in report.headline and "Tanh(" in report.headline


def test_blame_is_ranked_with_nan_first_and_spares_the_harmless(monkeypatch):
    plant(monkeypatch, scaled(n1=0.01, n3=2e-4, n5=0.5) | {"n2": lambda y: np.where(abs(y) > 7.5, np.nan, y)})
    report = onnxscope.compare(*chain(8))
    assert (report.blame, [finding.nodes[0].name for finding in report.harmless]) == (["n2", "n5", "n1"], ["n3"])
    assert [finding.effect.error for finding in report.findings[1:]] == pytest.approx([0.5, 0.01], rel=1e-4)


def test_many_suspects_are_bisected(monkeypatch):
    harmless = {f"n{i}": 2e-4 * (-1) ** i for i in range(40)}
    plant(monkeypatch, scaled(**harmless | {"n7": 0.1, "n31": 0.2}))
    report = onnxscope.compare(*chain(40))
    assert (report.blame, len(report.harmless)) == (["n31", "n7"], 38)


def test_nodes_that_fail_only_together_are_a_group(monkeypatch):
    plant(monkeypatch, scaled(n1=7e-4, n2=1.5e-4, n4=7e-4))
    report = onnxscope.compare(*chain(6))
    assert (report.blame, len(report.findings)) == (["n1", "n4"], 1)
    assert "only together with" in report.headline


def test_faults_that_cancel_are_harmless_under_a_match(monkeypatch):
    plant(monkeypatch, scaled(n0=1, n1=-0.5))
    report = onnxscope.compare(*chain(3))
    assert (report.verdict, report.blame, len(report.harmless)) == ("match", [], 2)


def test_a_fault_within_tolerance_is_found_where_the_model_amplifies_it(monkeypatch):
    model, feeds = chain(20)
    model.graph.node.append(node("Sub", ["t20", "near"], ["y"], "cancel"))
    model = model_of(model.graph.node, feeds, ["y"], {"near": feeds["t0"] * np.float32(0.999)})
    plant(monkeypatch, scaled(n12=5e-5))
    report = onnxscope.compare(model, feeds)
    assert (report.suspects, report.blame) == ([], ["n12"])
    assert "later nodes amplify it" in report.headline


def test_rounding_that_is_spread_out_is_reported_where_it_grows(monkeypatch):
    model, feeds = chain(20)
    model = model_of(
        [*model.graph.node, node("Sub", ["t20", "near"], ["y"], "cancel")],
        feeds,
        ["y"],
        {"near": feeds["t0"] * np.float32(0.9999)},
    )
    plant(monkeypatch, scaled(**{f"n{i}": 3e-7 for i in range(20)}))
    report = onnxscope.compare(model, feeds)
    assert (report.verdict, report.blame, report.amplified.nodes[0].name) == ("mismatch", [], "cancel")
    assert "amplifies rounding" in report.headline


@pytest.mark.parametrize(
    ("decision", "words"),
    [
        (node("ArgMax", ["t"], ["y"], "pick"), "A picks 1 and B picks 0, whose scores in A are 1.000244 and 1"),
        (node("TopK", ["t", "k"], ["v", "y"], "pick"), "A picks 1 and B picks 0"),
        (node("Greater", ["t", "one"], ["y"], "pick"), "1.0002441 > 1 is True in A, but 1 > 1 is False in B"),
        (node("Ceil", ["t"], ["y"], "pick"), "Ceil(1.0002441) is 2 in A, but Ceil(1) is 1 in B"),
    ],
)
def test_a_near_tie_is_explained(decision, words):
    nodes = [node("Constant", [], ["k"], value_ints=[1]), node("Add", ["x", "one"], ["t"]), decision]
    report = in_half(nodes, {"x": [0, 2**-12]}, {"one": 1})
    assert (report.verdict, report.blame) == ("mismatch", [])
    assert "pick is flipped by a near tie" in report.headline and words in report.headline


@pytest.mark.parametrize(
    ("op", "x", "weight", "words"),
    [
        (
            "Mul",
            [0, 1],
            -3e38,
            "the constant w, whose -3e38 does not fit float16 and becomes -inf, so 0 × -inf at [0] is NaN",
        ),
        ("Add", [0, 0], 1e-12, "the constant w, whose 1e-12 is flushed to zero"),
        ("Mul", [1, 300], 300, "overflows float16 in 1 element: 300 × 300 at [1] is 90,000"),
        ("Mul", [2**-14, 0], 2**-14, "underflows float16 (local error 100%): 6.104e-5 × 6.104e-5 at [0] is 3.725e-9"),
        ("Less", [0, 1], 1.0001, "whose 1.0001 is 1 in float16, so on a near tie 1 < 1 at [1] is False, not True"),
        ("MatMul", [[200, 400]], [[300], [1]], None),
        ("MatMul", [[400, 2]], [[300], [1]], "its input x reaches 400, and the result at [0, 0] is 120,002"),
    ],
)
def test_the_sentence_names_the_cause(op, x, weight, words):
    report = in_half([node(op, ["x", "w"], ["y"], "it")], {"x": x}, {"w": weight})
    assert report.blame == (["it"] if words else [])
    assert (words or "within") in report.headline


def test_a_nan_is_traced_to_its_birth():
    nodes = [node("Exp", ["x"], ["e"], "grow"), node("Abs", ["e"], ["f"]), node("Div", ["e", "f"], ["y"], "divide")]
    report = in_half(nodes, {"x": [1, 12]})
    assert report.blame == ["grow"] and "The NaN is born at divide, from +inf / +inf." in report.headline


def test_a_nan_in_both_lanes_is_a_match_with_a_note():
    report = onnxscope.compare(*one_node("Sqrt", np.float32([4, -1])))
    assert report.verdict == "match"
    assert report.notes == ("Lane A's outputs hold NaN too. The NaN is born at Sqrt#0, from Sqrt(-1).",)


def test_an_inf_that_does_no_harm_is_listed_under_a_match():
    nodes = [node("Add", ["x", "mask"], ["t"], "mask"), node("Softmax", ["t"], ["y"])]
    report = in_half(nodes, {"x": [1, 2, 3]}, {"mask": [0, 0, -1e9]})
    assert (report.verdict, report.blame, [finding.nodes[0].name for finding in report.harmless]) == (
        "match",
        [],
        ["mask"],
    )
    assert report.notes == ("Constants too large for float16: mask (-1e9).",)


def test_an_input_that_does_not_fit_is_no_nodes_fault():
    report = in_half([node("Sqrt", ["x"], ["y"])], {"x": [1e6]})
    assert (report.verdict, report.blame) == ("mismatch", [])
    assert "input x does not fit float16" in report.headline


def test_an_edited_weight_is_blamed_on_its_node():
    with onnxscope.Debugger(demo.build(), demo.inputs()) as debugger:
        debugger.set_tensor("norm2.gain", 1, lane="b")
        report = debugger.report()
    assert report.blame == ["/norm2/Mul"] and "norm2.gain, which differs between the lanes" in report.headline


def test_tolerances_can_be_set(monkeypatch):
    plant(monkeypatch, scaled(n0=0.01))
    report = onnxscope.compare(*chain(2), tolerance=0.02)
    assert (report.verdict, len(report.suspects)) == ("match", 1)
    assert onnxscope.compare(*chain(2), tolerance=0.02, node_tolerance=0.02).suspects == []


def test_weights_that_hold_nan_are_warned_of():
    model = model_of([node("Add", ["x", "w"], ["y"])], {"x": ramp(2)}, ["y"], {"w": np.float32([1, np.nan])})
    assert "Constants that hold NaN or inf: w (NaN)." in onnxscope.compare(model, {"x": ramp(2)}).notes


def test_rounding_that_only_builds_up_is_reported_where_it_passes_the_tolerance(monkeypatch):
    plant(monkeypatch, scaled(**{f"n{i}": 9e-6 for i in range(20)}))
    report = onnxscope.compare(*chain(20), tolerance=1e-4)
    assert (report.blame, report.amplified.nodes[0].name) == ([], "n11") and "builds up" in report.headline


@pytest.mark.parametrize("op", ["Loop", "Scan"])
def test_an_overflow_in_a_body_is_blamed_though_its_results_are_stacked(op):
    steps = [node("Mul", ["state", "k"], ["next"], "grow"), node("Neg", ["next"], ["row"])]
    if op == "Loop":
        inner = body([*steps, node("Identity", ["go"], ["again"])], ["i", "go", "state"], ["again", "next", "row"])
        outer = node(op, ["five", "", "x"], ["y", "rows"], body=inner)
    else:
        inner = body(steps, ["state", "item"], ["next", "row"])
        outer = node(op, ["x", "items"], ["y", "rows"], body=inner, num_scan_inputs=1)
    feeds, weights = {"x": ramp(4)}, {"k": np.float32(20), "five": np.int64(5), "items": ramp(5)}
    report = onnxscope.compare(model_of([outer], feeds, ["y", "rows"], weights), feeds, b="gpu-fp16")
    assert (report.blame, report.amplified) == (["grow"], None)


@pytest.mark.parametrize("after", [1, 8])
def test_the_nodes_that_pass_an_overflow_on_are_not_amplified_rounding(after):
    nodes = [node("Mul", ["x", "x"], ["t0"], "square"), *chain(after)[0].graph.node]
    report = in_half(nodes, {"x": [1, 400]}, outputs=[f"t{after}"])
    assert (report.blame, report.amplified) == (["square"], None)


@pytest.mark.parametrize("weight", [300, 1e9, 1e-12])
def test_the_sentence_is_the_same_with_half_precision_in_lane_a(weight):
    feeds = {"x": np.float32([1, 300])}
    model = model_of([node("Mul", ["x", "w"], ["y"], "it")], feeds, ["y"], {"w": np.float32(weight)})
    usual, reversed_ = (onnxscope.compare(model, feeds, *pair) for pair in [("cpu", "gpu-fp16"), ("gpu-fp16", "cpu")])
    assert (reversed_.blame, reversed_.headline) == (["it"], usual.headline)


def test_an_output_that_is_a_constant_is_named_as_the_cause():
    report = in_half([node("Neg", ["x"], ["y"])], {"x": [0.1]}, {"w": [1e9]}, outputs=["y", "w"])
    assert report.headline.endswith("The cause: output w is a constant that differs between the lanes.")


@pytest.mark.parametrize(("weight", "advice"), [([-1e9, -1e9], "Clamp w"), ([1e6, 2e6], "Rescale w")])
def test_only_a_stand_in_for_infinity_is_to_be_clamped(weight, advice):
    report = in_half([node("Mul", ["x", "w"], ["y"])], {"x": [1e-3, 0]}, {"w": weight})
    assert report.findings[0].remedy.startswith(advice)


def test_a_second_models_tensors_are_freed_without_a_search_for_garbage():
    feeds = {"t0": np.ones(1 << 16, np.float32)}
    model = model_of([node("Sin", [f"t{i}"], [f"t{i + 1}"]) for i in range(80)], feeds, ["t80"])
    gc.collect()
    gc.disable()
    try:
        assert onnxscope.compare(model, feeds, model_b=model).verdict == "match"
        assert (
            len(
                [
                    each
                    for each in gc.get_objects()
                    if isinstance(each, Slot) and getattr(each.value, "size", 0) == 1 << 16
                ]
            )
            < 20
        )
    finally:
        gc.enable()


def test_trials_free_their_outputs_without_a_search_for_garbage(monkeypatch):
    made, results = [], Lane.results

    def watched(lane, observe):
        outputs = results(lane, observe)
        made.append(weakref.ref(outputs["y"]))
        return outputs

    monkeypatch.setattr(Lane, "results", watched)
    feeds = {"x": np.full(2000, 300, np.float32)}
    nodes = [node("Mul", ["x", "x"], ["t"]), node("Sqrt", ["t"], ["y"])]
    gc.disable()
    try:
        assert onnxscope.compare(model_of(nodes, feeds, ["y"]), feeds, b="gpu-fp16").blame == ["Mul#0"]
        assert made and all(output() is None for output in made)
    finally:
        gc.enable()
