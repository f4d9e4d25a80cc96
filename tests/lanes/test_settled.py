"""Shape arithmetic is skipped exactly where what it reads is unchanged."""

from collections import deque
from contextlib import closing

import numpy as np
import pytest

import onnxscope
from onnxscope.analysis.profile import profile
from onnxscope.analysis.trace.follow import follow
from onnxscope.backends.protocol import UNCHANGED
from tests.support.graphs import assert_same, on_onnxruntime, ramp
from tests.support.runtimes import parsed
from tests.support.tracing import finished

PREFIX_MEANS = """(float[2000] x, int64[n] lengths, int64 count) => (float[n, 1] y) {
    y = Loop(count, "") <body = turn (int64 i, bool going) => (bool on, float[1] mean) {
        on = Identity(going)
        zero = Constant <value = int64[1] {0}> ()
        length = Gather(lengths, i)
        end = Unsqueeze(length, zero)
        some = Slice(x, zero, end)
        dims = Shape(some)
        size = Cast <to = 1> (dims)
        total = ReduceSum(some)
        mean = Div(total, size)
    }>
}"""


@pytest.mark.parametrize("memory", [0, "1GB"])
@pytest.mark.parametrize("seed", range(4))
def test_a_loop_skips_it_only_while_the_shape_stays(seed, memory):
    lengths = np.random.default_rng(seed).choice([1500, 1700, 1999], 12)
    model, feeds = parsed(PREFIX_MEANS), {"x": ramp(2000), "lengths": lengths, "count": np.array(12)}
    with onnxscope.Debugger(model, feeds, memory=memory) as debugger:
        report = debugger.report()
        for lane in "ab":
            assert_same(debugger.tensor("y", lane), on_onnxruntime(model, feeds)[0])
            for node in (node for node in report.nodes if node.op in ("Shape", "Cast")):
                skipped = [step.lanes[lane].execution.reason == UNCHANGED for step in node.steps]
                assert skipped == [False, *(lengths[1:] == lengths[:-1])]
    assert report.verdict == "match"


SCALED = """(float[n] x) => (float[n] y) {
    two = Constant <value = int64[1] {2}> ()
    dims = Shape(x)
    twice = Mul(dims, two)
    factor = Cast <to = 1> (twice)
    y = Mul(x, factor)
}"""


@pytest.mark.parametrize("lane", ["cpu", "gpu"])
@pytest.mark.parametrize("seed", range(4))
def test_edits_and_their_undoing_reach_through_it(seed, lane):
    random, edits = np.random.default_rng(seed), []
    with onnxscope.Debugger(parsed(SCALED), {"x": ramp(5)}, a=lane, b=None, memory=seed % 2 << 20) as debugger:
        debugger.run()
        for _ in range(30):
            if edits and random.random() < 0.4:
                edits.pop()
                debugger.undo()
            else:
                edits.append((str(random.choice(["x", "two", "dims", "twice"])), int(random.integers(1, 9))))
                debugger.set_tensor(*edits[-1])
            now = {"x": ramp(5), "two": 2, "dims": 5} | dict(edits)
            assert_same(debugger.tensor("y"), np.full(5, now["x"] * now.get("twice", now["dims"] * now["two"]), "f"))


def test_only_the_last_results_are_held_beyond_the_budget():
    feeds = {"x": ramp(2000), "lengths": np.arange(1500, 1540), "count": np.array(40)}
    with closing(finished(parsed(PREFIX_MEANS), feeds, "cpu", None, memory=0)) as stepper:
        sizes = [call.outputs[0] for call in stepper.lanes["a"].calls if call.node.op == "Cast"]
        assert [slot.present for slot in sizes] == [False] * 39 + [True]
        assert [stepper.history.value(slot).item() for slot in sizes] == feeds["lengths"].tolist()


def test_a_lane_takes_no_results_from_its_forks():
    feeds = {"x": ramp(2000), "lengths": np.int64([1500, 1700, 1500]), "count": np.array(3)}
    with closing(finished(parsed(PREFIX_MEANS), feeds, "cpu", None)) as stepper:
        before = {*stepper.lanes["a"].calls}
        profile(stepper.lanes["a"])
        deque(stepper.edit("x", "a", 1.0), maxlen=0)
        calls = stepper.lanes["a"].calls
        assert {slot.call for call in calls for slot in call.outputs} <= {*before, *calls}


def test_an_error_is_followed_to_the_skipped_step_of_its_own_iteration():
    model = parsed("""(float[n] x, int64 count) => (float[k, n] y) {
        y = Loop(count, "") <body = turn (int64 i, bool going) => (bool on, float[n] z) {
            on = Identity(going)
            forty = Constant <value = float[1] {40}> ()
            dims = Shape(x)
            size = Cast <to = 1> (dims)
            large = Mul(size, forty)
            z = Mul(x, large)
        }>
    }""")
    with closing(finished(model, {"x": np.full(2000, 1e-3, "f"), "count": np.array(4)}, b="gpu-fp16")) as stepper:
        hops = follow(stepper, "y", (2, 0)).hops
    assert [(hop.name, hop.record.stack[0].iteration) for hop in hops[-2:]] == [("z", 2), ("large", 2)]
