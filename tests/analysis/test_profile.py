from contextlib import closing

import numpy as np
import pytest
from onnx import TensorProto, helper

from onnxscope.analysis.profile import profile
from onnxscope.inputs import prepare
from onnxscope.lanes.opening import open_lane
from onnxscope.model import load
from tests.support.graphs import model_of, ramp
from tests.support.runtimes import parsed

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


def test_shape_arithmetic_that_a_lane_skips_is_told_as_skipped():
    feeds = {"x": ramp(2000)}
    model = load(model_of([node("Neg", ["n"], ["m"]), node("Mul", ["x", "m"], ["y"])], feeds, ["y"], {"n": ramp(1)}))
    for on in ("gpu", "cpu"):
        entries = profile(open_lane(model, prepare(model, feeds), on)).nodes
        assert [entry.skipped for entry in entries] == [not entry.median for entry in entries] == [True, False]


def test_a_profile_times_each_node_in_every_run(lane):
    timed = {entry.node.name: entry.samples for entry in profile(lane, warmup=0, repeats=3).nodes}
    assert [(len(samples), min(samples) > 0) for samples in timed.values()] == [(3, "Loop" not in n) for n in timed]
    assert len(timed) == 4


def test_a_fused_run_has_times_for_nodes_with_no_names():
    model = load(parsed("(float[8] x) => (float[8] y) { t = Erf(x) y = Sin(t) }"))
    lane = open_lane(model, prepare(model, None), "ort-fused")
    with closing(lane.backend):
        assert [entry.node.op for entry in profile(lane).nodes] == ["Erf", "Sin"]
