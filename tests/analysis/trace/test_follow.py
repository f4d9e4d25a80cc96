from contextlib import closing

import numpy as np
import pytest
from onnx import TensorProto, helper

from onnxscope import InputError
from onnxscope.analysis.trace.explain import explain
from onnxscope.analysis.trace.field import field
from onnxscope.analysis.trace.follow import follow
from onnxscope_resources import demo
from tests.support import faults, real_models
from tests.support.graphs import model_of, ramp
from tests.support.planting import plant
from tests.support.tracing import finished, trails

RANDOM = np.random.default_rng(0)


def node(op, inputs, output, **attributes):
    return helper.make_node(op, inputs.split(","), [output], f"{output} node", **attributes)


def normal(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


def names(path):
    return [hop.name for hop in path.hops]


def network():
    nodes = [
        node("Pad", "x,pads", "padded", mode="reflect"),
        node("Conv", "padded,w1,bias", "first", strides=[2, 2]),
        node("LeakyRelu", "first", "active"),
        node("Conv", "active,w2", "second", pads=[1, 1, 1, 1]),
        node("Add", "second,active", "joined"),
        node("AveragePool", "joined", "pooled", kernel_shape=[2, 2]),
        node("Resize", "pooled,,scales", "large", mode="linear"),
        node("Reshape", "large,rows", "tokens"),
        node("LayerNormalization", "tokens,gain,gain", "normalised"),
        node("MatMul", "normalised,w3", "scores"),
        node("Softmax", "scores", "y"),
    ]
    weights = {"pads": [0, 0, 1, 1] * 2, "w1": normal(4, 3, 3, 3), "bias": normal(4), "w2": normal(4, 4, 3, 3)}
    weights |= {"scales": np.float32([1, 1, 2, 2]), "rows": [1, -1, 22], "gain": normal(22), "w3": normal(22, 8) / 9}
    feeds = {"x": normal(1, 3, 24, 24)}
    return model_of(nodes, feeds, ["y"], weights), feeds


def test_seeded_faults_are_followed_to_their_nodes():
    found = list(trails(*network(), 30))
    assert [(trail.kind, trail.node) for trail in found if not trail.reached] == []
    assert len({trail.kind for trail in found}) >= 10


@pytest.mark.full
@pytest.mark.parametrize("load", [lambda: real_models.classic("squeezenet"), lambda: real_models.classic("shufflenet")])
def test_seeded_faults_in_real_models_are_followed_to_their_nodes(load):
    assert all(trail.reached for trail in trails(*load(), 10))


def test_the_path_ends_on_the_very_element_that_a_kernel_spoils(monkeypatch):
    def spoil(y):
        y[0, 2, 5, 7] += 30
        return y

    plant(monkeypatch, {"first node": spoil})
    with closing(finished(*network(), memory=0)) as stepper:
        path = follow(stepper, "y", None)
    assert path.born and (path.hops[-1].name, path.hops[-1].index) == ("first", (0, 2, 5, 7))
    assert path.hops[-1].own == pytest.approx(1, abs=1e-4) and all(abs(hop.own) < 1e-3 for hop in path.hops[:-1])
    assert path.ending.startswith("The error is born at first node (Conv): its result at [0, 2, 5, 7] is")


def test_of_two_errors_it_takes_the_one_that_weighs_more(monkeypatch):
    nodes = [node("Neg", "x", "large"), node("Abs", "x", "small"), node("Concat", "large,small", "both", axis=0)]
    feeds = {"x": np.float32([1])}
    model = model_of([*nodes, node("MatMul", "both,w", "y")], feeds, ["y"], {"w": np.float32([0.001, 10])})
    plant(monkeypatch, {"large node": lambda y: y + 5, "small node": lambda y: y + 0.1})
    with closing(finished(model, feeds)) as stepper:
        path = follow(stepper, "y", ())
    assert names(path) == ["y", "both", "small"] and path.hops[0].carried == pytest.approx(1 / 1.005, rel=1e-4)


def test_the_demo_is_followed_to_its_overflow():
    with closing(finished(demo.build(), demo.inputs(), b="gpu-fp16")) as stepper:
        path = follow(stepper, "stylised", None)
    assert path.born and path.hops[-1].record.node.name == demo.FAULT and path.hops[-1].values["b"] == np.inf


@pytest.mark.parametrize("b", [None, "numpy"])
def test_a_nan_that_no_lane_disputes_is_followed_through_its_inf(b):
    nodes = [node("Exp", "x", "large"), node("ReduceSum", "large", "total"), node("Div", "large,total", "share")]
    feeds = {"x": np.float32([1, 200, 3])}
    with closing(finished(model_of([*nodes, node("Neg", "share", "y")], feeds, ["y"]), feeds, b=b)) as stepper:
        path = follow(stepper, "y", [1])
        with pytest.raises(InputError, match=r"no error to follow in y at \[0\]"):
            follow(stepper, "y", [0])
    assert names(path) == ["y", "share", "large"] and path.ending.startswith("The inf is born at large node")


def test_it_passes_a_flipped_index_and_an_operator_with_no_rule(monkeypatch):
    nodes = [node("Abs", "x", "size"), node("Det", "size", "det"), node("ArgMax", "det", "best")]
    feeds = {"x": np.float32([np.eye(2) * n for n in (3, 2, 1)])}
    model = model_of([*nodes, node("Gather", "table,best", "y")], feeds, ["y"], {"table": ramp(3)})
    plant(monkeypatch, {"size node": lambda y: y + 50 * (np.arange(12) == 11).reshape(y.shape)})
    with closing(finished(model, feeds)) as stepper:
        path = follow(stepper, "y", None)
    assert names(path) == ["y", "best", "det", "size"] and path.hops[-1].index == (2, 1, 1)


def looped():
    declare = helper.make_tensor_value_info
    body = helper.make_graph(
        [node("Add", "v,v", "twice"), node("Identity", "go", "on"), node("Sin", "twice", "each")],
        "body",
        [
            declare("i", TensorProto.INT64, []),
            declare("go", TensorProto.BOOL, []),
            declare("v", TensorProto.FLOAT, [2]),
        ],
        [declare("on", TensorProto.BOOL, []), *(declare(name, TensorProto.FLOAT, [2]) for name in ("twice", "each"))],
    )
    loop = helper.make_node("Loop", ["trips", "", "start"], ["last", "all"], "loop", body=body)
    feeds = {"x": np.float32([1, 2])}
    return model_of([node("Neg", "x", "start"), loop, node("Abs", "all", "y")], feeds, ["y"], {"trips": 3}), feeds


def test_it_goes_through_every_iteration_of_a_loop(monkeypatch):
    plant(monkeypatch, {"start node": lambda y: y + np.float32([0, 0.01])})
    with closing(finished(*looped())) as stepper:
        path = follow(stepper, "y", (2, 1))
    assert names(path) == ["y", "all", "each", "twice", "twice", "twice", "start"]
    assert [hop.record.stack[0].iteration for hop in path.hops[3:6]] == [2, 1, 0]


def test_it_passes_a_loop_that_a_second_model_runs_whole():
    model, feeds = looped()
    twin = faults.planted(model, 0, "wrong scale", [2], 1, 0)
    with closing(finished(model, feeds, b="cpu", twin=twin)) as stepper:
        path = follow(stepper, "y", None)
    assert path.born and names(path) == ["y", "all", "start"]


def test_a_node_is_not_accused_alone_of_what_a_dump_leaves_out(tmp_path):
    model, feeds = network()
    dumped = faults.every_tensor(faults.planted(model, 1, "swapped channels", [1, 4, 12, 12], 1, 0), feeds)
    np.savez(tmp_path / "dump.npz", active=dumped["active"], y=dumped["y"])
    with closing(finished(model, feeds, b=f"file:{tmp_path / 'dump.npz'}")) as stepper:
        path = follow(stepper, "y", None)
        assert explain(stepper, "active", path.hops[-1].index).finding.endswith("or in the inputs that it lacks.")
    assert "at active node (LeakyRelu), or before it in first node, padded node, which" in path.ending
    assert [hop.name for hop in path.hops if "b" in hop.values] == ["y", "active"] and path.hops[2:]


def test_no_node_is_accused_of_an_edit():
    with closing(finished(*network(), b="cpu")) as stepper:
        list(stepper.edit("active", "b", 1.0))
        path = follow(stepper, "y", None)
        assert not path.born and names(path)[-1] == "active" and "replaced" in path.ending
        list(stepper.undo())
        list(stepper.edit("x", "b", 1.0))
        assert "an input of the model" in (path := follow(stepper, "y", None)).ending and not path.born


@pytest.mark.parametrize(
    ("name", "index"),
    [("first", (0, 1, 0, 11)), ("joined", (0, 3, 5, 6)), ("large", (0, 0, 13, 2)), ("y", (0, 30, 1))],
)
def test_the_receptive_field_is_the_box_around_the_pixels_that_matter(name, index):
    model, feeds = network()
    model.graph.output.add(name=name)
    session, lines = faults.session(model), []
    for axis in (2, 3):
        marked = [np.where(np.arange(24).reshape([-1, 1][: 4 - axis]) == at, 99, feeds["x"]) for at in range(24)]
        results = [session.run([name], {"x": x})[0][index] for x in (feeds["x"], *marked)]
        lines.append(np.flatnonzero(np.array(results[1:]) != results[0]))
    with closing(finished(model, feeds, b=None)) as stepper:
        first, last = field(stepper, name, index, len(stepper.records) - 1)["x"]
    assert (first, last) == ((0, 0, *map(min, lines)), (0, 2, *map(max, lines)))


def test_the_near_field_leaves_out_the_mean_of_the_whole_picture():
    with closing(finished(demo.build(), demo.inputs(), b=None)) as stepper:
        element = stepper, "/norm1/Pow_output_0", (0, 3, 40, 1), len(stepper.records) - 1
        assert field(*element)["image"] == ((0, 0, 0, 0), (0, 2, 127, 127))
        assert field(*element, near=True)["image"] == ((0, 0, 37, 0), (0, 2, 43, 4))
