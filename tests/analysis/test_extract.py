import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import onnxscope
from onnxscope.analysis import extract as extracting
from onnxscope.analysis.extract import extract
from onnxscope.formats.models import write_case
from onnxscope.inputs import prepare
from onnxscope.lanes.opening import open_lane
from onnxscope.model import load
from onnxscope_resources import demo
from tests.support.control import deciding, looping, node
from tests.support.graphs import assert_same, model_of, on_onnxruntime, ramp
from tests.support.planting import plant


def lane_of(model, feeds):
    loaded = load(model)
    return open_lane(loaded, prepare(loaded, feeds), "cpu")


def written(folder, lane, first, last=None, visit=0):
    """Reads the case back as ONNX's test runner does, and asserts that plain onnxruntime passes it."""
    write_case(lambda: extracting.extract(lane, *map(lane.model.find, (first, last or first)), visit), folder)
    model = onnx.load(folder / "model.onnx")
    onnx.checker.check_model(model, full_check=True)
    feeds, expected = (
        {
            info.name: numpy_helper.to_array(onnx.load_tensor(folder / f"test_data_set_0/{role}_{i}.pb"))
            for i, info in enumerate(declared)
        }
        for role, declared in (("input", model.graph.input), ("output", model.graph.output))
    )
    for actual, value in zip(on_onnxruntime(model, feeds), expected.values(), strict=True):
        assert_same(actual, value, 1e-3, 1e-3)
    return model, feeds, expected


def test_a_case_reproduces_a_planted_fault_on_the_backend_at_fault(tmp_path, monkeypatch):
    model, feeds, expected = written(tmp_path, lane_of(demo.build(), demo.inputs()), "/down/Conv")
    assert [n.name for n in model.graph.node] == ["/down/Conv"] and len(feeds) == len(model.graph.initializer) == 1
    ((name, value),) = expected.items()
    assert_same(onnxscope.run(model, feeds, on="gpu")[name], value, 1e-4, 1e-4)
    plant(monkeypatch, {"/down/Conv": lambda y: np.roll(y, 1, -1)})
    assert not np.allclose(onnxscope.run(model, feeds, on="gpu")[name], value, 0.1, 0.1)
    assert onnxscope.compare(model, feeds).blame == ["/down/Conv"]


@pytest.mark.parametrize("ends", [[demo.FAULT], ["/norm1/ReduceMean", "/norm1/Mul"]])
def test_the_demos_overflow_reproduces(tmp_path, ends):
    model, feeds, _ = written(tmp_path, lane_of(demo.build(), demo.inputs()), *ends)
    assert onnxscope.compare(model, feeds, b="gpu-fp16").blame == [demo.FAULT]


def test_any_range_is_a_valid_case(tmp_path):
    lane, random = lane_of(demo.build(), demo.inputs()), np.random.default_rng(0)
    for trial in range(8):
        ends = random.integers(len(lane.model.nodes), size=2)
        model, *_ = written(tmp_path / str(trial), lane, *(f"#{end}" for end in ends))
        assert len(model.graph.node) == np.ptp(ends) + 1


def test_every_node_of_a_model_with_bodies_and_functions(tmp_path):
    lane = lane_of(*looping())
    for number in lane.model.nodes:
        written(tmp_path / str(number), lane, f"#{number}")
    assert_same(written(tmp_path / "loop", lane, "loop")[2]["last"], on_onnxruntime(*looping())[0] / (ramp(4) + 1))


def test_an_iteration_is_chosen(tmp_path):
    lane, trail = lane_of(*looping()), on_onnxruntime(*looping())[1]
    for visit in range(3):
        assert_same(written(tmp_path / str(visit), lane, "branch", visit=visit)[2]["picked"], trail[visit])
    with pytest.raises(onnxscope.InputError, match="runs 3 times"):
        extract(lane, lane.model.find("branch"), visit=3)


def test_constant_nodes_become_weights_and_sequences_are_saved(tmp_path):
    nodes = [
        node("Constant", [], ["at"], value_int=1),
        node("SplitToSequence", ["x"], ["rows"]),
        node("SequenceAt", ["rows", "at"], ["y"], "pick"),
    ]
    lane = lane_of(model_of(nodes, {"x": ramp(2, 3)}, ["y"]), {"x": ramp(2, 3)})
    case = write_case(lambda: extracting.extract(lane, lane.model.find("pick")), tmp_path)
    rows = numpy_helper.to_list(onnx.SequenceProto.FromString((tmp_path / "test_data_set_0/input_0.pb").read_bytes()))
    assert [tensor.name for tensor in case.proto.graph.initializer] == ["at"]
    assert_same(on_onnxruntime(tmp_path / "model.onnx", {"rows": rows})[0], ramp(2, 3)[1:])


@pytest.mark.parametrize(
    ("ends", "message"), [(["otherwise"], "does not run on these inputs"), (["double", "abs"], "not in the same graph")]
)
def test_what_cannot_be_extracted_says_why(ends, message):
    lane = lane_of(*deciding())
    with pytest.raises(onnxscope.InputError, match=message):
        extract(lane, *map(lane.model.find, ends))
