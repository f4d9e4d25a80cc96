import numpy as np
import pytest
from onnx import TensorProto, helper

from onnxscope.analysis.profile import profile
from onnxscope.debugger.repeat import Repeat
from onnxscope.inputs import prepare
from onnxscope.lanes.opening import open_lane
from onnxscope.model import load
from onnxscope.tensors import to_host
from tests.support.graphs import model_of, ramp

node = helper.make_node


@pytest.fixture(params=["cpu", "gpu"])
def lane(request):
    """Doubles x three times in a Loop, and stacks what it had each time."""
    types = TensorProto.INT64, TensorProto.BOOL, TensorProto.FLOAT
    given = [helper.make_tensor_value_info(*pair, None) for pair in zip("icv", types, strict=True)]
    made = [helper.make_empty_tensor_value_info(name) for name in ("c", "twice", "twice")]
    body = helper.make_graph([node("Add", ["v", "v"], ["twice"])], "body", given, made)
    nodes = [node("Neg", ["x"], ["t"]), node("Loop", ["n", "", "t"], ["last", "all"], body=body)]
    feeds = {"x": ramp(2000)}
    model = load(model_of([*nodes, node("Neg", ["all"], ["y"])], feeds, ["y"], {"n": np.int64(3)}))
    return open_lane(model, prepare(model, feeds), request.param)


def test_a_repeat_computes_every_tensor_again(lane):
    (first,) = lane.run().values()
    repeat = Repeat(lane, keep=True)
    assert [call.node.op for call, _ in repeat.run()].count("Add") == 3
    again = repeat.values[lane.outputs["y"]]
    assert again is not first and np.array_equal(to_host(again), np.outer([2, 4, 8], ramp(2000)))


def test_a_repeat_lets_go_of_what_nothing_reads(lane):
    lane.run()
    repeat = Repeat(lane)
    list(repeat.run())
    assert not any(slot and slot.call for slot in repeat.values)


def test_a_profile_times_each_node_in_every_run(lane):
    timed = {entry.node.name: entry.samples for entry in profile(lane, warmup=0, repeats=3).nodes}
    assert [(len(samples), min(samples) > 0) for samples in timed.values()] == [(3, "Loop" not in n) for n in timed]
    assert len(timed) == 4
