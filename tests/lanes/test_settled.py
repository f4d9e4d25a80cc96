"""Shape arithmetic is skipped exactly where what it reads is unchanged."""

import numpy as np
import pytest

import onnxscope
from onnxscope.backends.protocol import UNCHANGED
from tests.support.graphs import assert_same, on_onnxruntime, ramp
from tests.support.runtimes import parsed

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
