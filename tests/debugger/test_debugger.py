import os
import signal
import sys
from contextlib import closing
from itertools import count

import numpy as np
import pytest
from onnx import numpy_helper

import onnxscope
from onnxscope import waiting
from onnxscope.backends.cpu.backend import CpuBackend
from onnxscope.debugger import edits
from onnxscope.tensors import to_host
from onnxscope_app.job import Job
from onnxscope_resources import demo
from tests.support.control import looping, node
from tests.support.graphs import assert_same, model_of, on_onnxruntime, ramp

POWER = "/norm1/Pow_output_0"
VARIANCE = "/norm1/variance/ReduceMean_output_0"


@pytest.fixture
def debugger():
    with onnxscope.Debugger(demo.build(), demo.inputs(), b="gpu-fp16") as debugger:
        yield debugger


def test_every_step_gives_onnxruntimes_tensor():
    model = demo.build()
    names = [each.output[0] for each in model.graph.node]
    for name in names[:-1]:
        model.graph.output.add(name=name)
    expected = dict(zip([names[-1], *names], on_onnxruntime(model, demo.inputs()), strict=False))
    with onnxscope.Debugger(demo.build(), demo.inputs()) as debugger:
        for name in names:
            with pytest.raises(onnxscope.InputError, match="has not computed"):
                debugger.tensor(name)
            debugger.step()
            for lane in "ab":
                assert_same(debugger.tensor(name, lane), expected[name], atol=1e-4 * abs(expected[name]).max())
        assert debugger.finished


@pytest.mark.parametrize(
    ("condition", "stops"),
    [
        ({"node": "#2"}, ["/norm1/ReduceMean"]),
        ({"op": "Sqrt"}, ["/norm1/Sqrt", "/norm2/Sqrt"]),
        ({"pattern": "/block/*/Conv"}, ["/block/first/Conv", "/block/second/Conv"]),
        ({"nonfinite": True}, [demo.FAULT]),
        ({"suspect": True}, [demo.FAULT]),
        ({"statistic": "max_abs", "above": 65504}, [demo.FAULT]),
    ],
)
def test_breakpoints_stop_after_their_step_also_on_a_second_pass(debugger, condition, stops):
    debugger.break_on(**condition)
    for _ in range(2):
        assert [debugger.run().name for _ in range(len(stops) + 1)] == [*stops, "/Concat"]
        debugger.jump(0)


def test_run_to_goes_forward_and_back(debugger):
    assert debugger.run_to("/up/Resize").name == "/up/Resize"
    assert (debugger.run_to(demo.FAULT).suspect, debugger.cursor) == (True, 5)
    assert np.isinf(debugger.tensor(POWER, "b")).any() and debugger.tensor(POWER, "a").max() > 65504


def test_giving_b_the_other_lanes_value_mends_the_run(debugger):
    assert debugger.report().verdict == "mismatch"
    debugger.set_tensor(POWER, debugger.tensor(POWER, "a"), lane="b")
    assert np.isinf(debugger.tensor(POWER, "b")).any(), "lane B stores it as float16"
    debugger.undo()
    debugger.set_tensor(VARIANCE, debugger.tensor(VARIANCE, "a"), lane="b")
    assert debugger.finished and debugger.report().verdict == "match"
    debugger.undo()
    assert debugger.report().blame == [demo.FAULT]


def test_every_kind_of_edit(tmp_path):
    job, gain = Job(), "norm1.gain"
    with closing(job.stepper(job.load())) as stepper:
        original = stepper.value(gain, "a")
        changed = original.copy()
        changed[3] = 9
        np.save(tmp_path / "gain.npy", 2 * original)
        for edit, expected in [
            (lambda: edits.set_element(stepper, gain, "b", (3, 0, 0), 9), changed),
            (lambda: edits.clamp(stepper, gain, "b", 1, np.inf), changed.clip(1)),
            (lambda: edits.assign(stepper, gain, "b", str(tmp_path / "gain.npy")), 2 * original),
            (lambda: edits.assign(stepper, gain, "b", "0.5"), 0 * original + 0.5),
            (lambda: edits.take_other(stepper, gain, "b"), original),
        ]:
            list(edit())
            assert_same(to_host(stepper.value(gain, "b")), expected)
        assert len(stepper.edits) == 5 and stepper.model.graph.weights[gain] is original
        with pytest.raises(onnxscope.InputError, match="has no element"):
            edits.set_element(stepper, gain, "b", (16, 0, 0), 1)


def test_bad_requests_change_nothing(debugger):
    debugger.step()
    for request, message in [
        (lambda: debugger.tensor("nothing"), "has no tensor"),
        (lambda: debugger.tensor("image", "c"), "no lane 'c'"),
        (lambda: debugger.set_tensor("image", ramp(3)), "must have the shape 1×3×128×128"),
        (lambda: debugger.run_to("nowhere"), "has no node"),
        (lambda: debugger.break_on(statistic="median", above=1), "no statistic"),
        (lambda: debugger.break_on(op="Mull"), "has no Mull node"),
        (debugger.undo, "no such edit"),
    ]:
        with pytest.raises(onnxscope.InputError, match=message):
            request()
    debugger.tensor("image", "a")[:] = 0
    assert (debugger.cursor, debugger.edits, debugger.tensor("image", "a").max()) == (1, [], 255)


def test_a_failing_node_stops_the_cursor_with_its_inputs_on_show():
    feeds = {"i": np.int64([1, -9])}
    nodes = [node("Abs", ["i"], ["j"]), node("Gather", ["table", "j"], ["y"], "lookup")]
    with onnxscope.Debugger(model_of(nodes, feeds, ["y"], {"table": ramp(3)}), feeds) as debugger:
        with pytest.raises(onnxscope.NodeError, match="lookup"):
            debugger.run()
        assert (debugger.cursor, debugger.tensor("j").tolist()) == (1, [1, 9])
        for lane in "ab":
            debugger.set_tensor("j", [2, 0], lane)
        debugger.run()
        assert debugger.tensor("y").tolist() == [2, 0]


def test_run_to_goes_back_into_a_loop_that_has_ended():
    with onnxscope.Debugger(*looping(), b=None) as debugger:
        debugger.run()
        assert (debugger.run_to("test").name, debugger.call_stack) == ("test", ["loop iteration 2"])


def test_bad_arguments_leave_the_debugger_working():
    with pytest.raises(onnxscope.InputError, match="dict of arrays by name, not a list"):
        onnxscope.run(looping()[0], [np.zeros(4)])
    with onnxscope.Debugger(*looping(), b=None) as debugger:
        debugger.run()
        with pytest.raises(TypeError):
            debugger.jump(1.5)
        with pytest.raises(onnxscope.InputError, match="not a rectangular array"):
            debugger.set_tensor("t", [[1], [1, 2]])
        assert debugger.step_back().name == "loop"


def test_an_edit_of_one_constant_leaves_its_like_alone_even_where_another_lane_runs_the_node():
    nodes = [node("Constant", [], [name], value=numpy_helper.from_array(np.float32([2]))) for name in "kl"]
    nodes += [node("Mul", ["x", "k"], ["t"], "first"), node("Add", ["t", "l"], ["y"], "second")]
    feeds = {"x": ramp(3)}
    with onnxscope.Debugger(model_of(nodes, feeds, ["y"]), feeds, b="cpu") as debugger:
        debugger.run()
        debugger.set_tensor("k", 5, "a")
        a, b = debugger._stepper.lanes.values()
        repaired = b.fork([a.model.find("first"), a.model.find("second")], a)
        assert repaired.run()["y"].tolist() == debugger.tensor("y", "a").tolist() == (5 * ramp(3) + 2).tolist()


@pytest.mark.parametrize("b", ["gpu", None])
@pytest.mark.parametrize("seed", range(12))
def test_ctrl_c_at_any_call_leaves_a_debugger_that_can_go_on(seed, b):
    def errors(debugger):
        return [(step.node.name, step.local, step.a.outputs) for step in debugger._stepper.records]

    calls, due = count(), np.random.default_rng(seed).integers(100, 1500)
    with onnxscope.Debugger(*looping(), "gpu", b) as calm, onnxscope.Debugger(*looping(), "gpu", b) as debugger:
        calm.run()
        sys.setprofile(lambda *_: next(calls) == due and os.kill(os.getpid(), signal.SIGINT))
        try:
            with pytest.raises(KeyboardInterrupt):
                debugger.run()
        finally:
            sys.setprofile(None)
        assert not debugger.finished and signal.getsignal(signal.SIGINT) is signal.default_int_handler
        debugger.run()
        assert errors(debugger) == errors(calm)


def test_a_second_ctrl_c_is_not_held_back():
    reached = []
    with pytest.raises(KeyboardInterrupt), waiting.orderly():
        for number in (1, 2):
            signal.raise_signal(signal.SIGINT)
            reached.append(number)
    assert reached == [1]


def test_ctrl_c_is_not_lost_if_the_step_fails():
    with pytest.raises(KeyboardInterrupt), waiting.orderly():
        signal.raise_signal(signal.SIGINT)
        raise onnxscope.NodeError("It cannot run.")


def interrupting(monkeypatch, when):
    """Ctrl-C comes once, in a node. A helper of the walk is then waited for. Returns the nodes that have run."""
    ran, run = [], CpuBackend.run

    def slow(backend, node, inputs):
        if when(node) and not any(map(when, ran)):
            signal.raise_signal(signal.SIGINT)
            if node.id < 0:
                waiting.tell("running")
        ran.append(node)
        return run(backend, node, inputs)

    monkeypatch.setattr(CpuBackend, "run", slow)
    return ran


def test_ctrl_c_while_a_loops_results_are_joined_does_not_end_the_lane(monkeypatch):
    with onnxscope.Debugger(*looping(), b="cpu") as debugger:
        interrupting(monkeypatch, lambda node: node.op == "Concat")
        with pytest.raises(KeyboardInterrupt):
            debugger.run()
        assert debugger.report().verdict == "match"


def test_ctrl_c_stops_a_tensor_from_being_recomputed(monkeypatch):
    feeds, nodes = {"t0": ramp(3)}, [node("Neg", [f"t{i}"], [f"t{i + 1}"]) for i in range(20)]
    with onnxscope.Debugger(model_of(nodes, feeds, ["t20"]), feeds, b=None, memory=0) as debugger:
        debugger.run()
        ran = interrupting(monkeypatch, lambda node: node.id == 2)
        with pytest.raises(KeyboardInterrupt):
            debugger.tensor("t18")
        assert len(ran) == 3 and debugger.tensor("t18").tolist() == ramp(3).tolist()
