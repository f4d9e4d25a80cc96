import numpy as np
import pytest
from onnx import helper

import onnxscope
from onnxscope.lanes import flow
from tests.support.control import body, deciding, looping, node
from tests.support.graphs import assert_same, model_of, on_onnxruntime, ramp
from tests.support.planting import plant


@pytest.mark.parametrize("on", ["cpu", "gpu"])
def test_nested_bodies_agree_with_onnxruntime(on):
    model, feeds = looping()
    for actual, expected in zip(
        onnxscope.run(model, feeds, on, strict=True).values(), on_onnxruntime(model, feeds), strict=True
    ):
        assert_same(actual, expected)


@pytest.mark.parametrize("seed", range(8))
def test_scan_in_every_direction_agrees_with_onnxruntime(seed):
    random = np.random.default_rng(seed)
    steps = [node("Add", ["state", "row"], ["next"]), node("Mul", ["next", "row"], ["out"])]
    settings = {
        f"scan_{side}_{what}": [int(random.integers(2))]
        for side in ("input", "output")
        for what in ("axes", "directions")
    }
    scan = node(
        "Scan",
        ["s", "x"],
        ["last", "all"],
        num_scan_inputs=1,
        body=body(steps, ["state", "row"], ["next", "out"]),
        **settings,
    )
    feeds = {"s": ramp(3), "x": random.standard_normal((3, 3), np.float32)}
    model = model_of([scan], feeds, ["last", "all"])
    for actual, expected in zip(
        onnxscope.run(model, feeds, strict=True).values(), on_onnxruntime(model, feeds), strict=True
    ):
        assert_same(actual, expected)


def test_stepping_into_over_and_out():
    with onnxscope.Debugger(*looping()) as debugger:
        assert [debugger.step().name for _ in range(3)] == ["start", "loop", "end"] and debugger.finished
        assert [debugger.step_back().name for _ in range(2)] == ["loop", "start"]
        assert (debugger.step_into().name, debugger.call_stack) == ("test", ["loop iteration 0"])
        assert (debugger.step_into().name, debugger.call_stack) == (
            "negate",
            ["loop iteration 0", "branch then_branch"],
        )
        assert debugger.step_out().name == "branch"
        assert debugger.step().name == "call"
        assert debugger.step_back().name == "branch"
        assert (debugger.step_out().name, debugger.call_stack) == ("loop", [])


def test_each_iteration_has_its_own_values():
    t = ramp(4) + 1
    with onnxscope.Debugger(*looping()) as debugger:
        for iteration, expected in enumerate([-t, -t, -t]):
            debugger.run_to("times")
            assert debugger.call_stack == [f"loop iteration {iteration}", "call function"]
            assert debugger.tensor("i") == iteration
            assert_same(debugger.tensor("x"), expected)  # the function's x, not the model's
        debugger.run()
        assert_same(debugger.tensor("x"), ramp(4))


def test_an_edit_holds_for_one_iteration():
    with onnxscope.Debugger(*looping()) as debugger:
        debugger.run_to("add")
        debugger.set_tensor("added", 0)
        debugger.run()
        t = ramp(4) + 1
        assert_same(debugger.tensor("trail", "b"), np.stack([-t, 0 * t, t]))
        assert_same(debugger.tensor("trail", "a"), np.stack([-t, -t, -t]))


def test_lanes_that_take_different_branches_are_reported(monkeypatch):
    plant(monkeypatch, {"double": lambda y: y / 2})
    report = onnxscope.compare(*deciding())
    assert (report.verdict, report.blame) == ("mismatch", ["double"])
    assert "branch: The lanes part here: A ran then_branch, and B else_branch." in report.notes
    lanes = {entry.name: entry.placement for entry in report.nodes}
    assert (lanes["root"], lanes["otherwise"]) == ({"a": "cpu", "b": None}, {"a": None, "b": "gpu"})


def test_a_lane_that_fails_on_its_own_shapes_is_reported(monkeypatch):
    plant(monkeypatch, {"double": lambda y: y / 2})
    report = onnxscope.compare(*deciding("ReduceSum"))
    assert (report.verdict, report.blame, str(report.outputs["y"])) == ("mismatch", ["double"], "not reached")
    assert str(next(entry for entry in report.nodes if entry.name == "branch").accumulated) == "shape 1, not 4"
    assert any(note.startswith("end: Lane B stops") for note in report.notes)


def test_lanes_that_loop_for_different_counts_are_reported():
    with onnxscope.Debugger(*looping()) as debugger:
        debugger.set_tensor("three", 5, "b")
        assert "loop: The lanes part here: A ran 3 iterations, and B 5 iterations." in debugger.report().notes


def test_a_loop_of_no_iterations_and_one_that_never_ends(monkeypatch):
    steps = body([node("Or", ["go", "go"], ["again"]), node("Neg", ["x"], ["row"])], ["i", "go"], ["again", "row"])
    steps.output[1].CopyFrom(helper.make_tensor_value_info("row", 1, [4]))
    feeds = {"x": ramp(4), "yes": np.array(False)}
    model = model_of([node("Loop", ["", "yes"], ["rows"], body=steps)], feeds, ["rows"])
    assert_same(onnxscope.run(model, feeds)["rows"], on_onnxruntime(model, feeds)[0])
    monkeypatch.setattr(flow, "MAX_TRIPS", 20)
    with pytest.raises(onnxscope.NodeError, match="has not ended after 20 iterations"):
        onnxscope.run(model, feeds | {"yes": np.array(True)})
