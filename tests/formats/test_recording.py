"""A recording behaves as the run that it was made from."""

import zipfile
from collections import Counter, deque
from contextlib import closing
from dataclasses import fields
from inspect import signature

import ml_dtypes
import numpy as np
import onnx
import pytest
from msgspec import Struct, structs
from onnx import helper, numpy_helper

from onnxscope.analysis.checks import constant_warnings
from onnxscope.analysis.findings import Finding
from onnxscope.analysis.report import Report, conclude
from onnxscope.backends import Execution, Placement, Timing
from onnxscope.debugger import LaneRecord, Stepper, StepRecord, breakpoints
from onnxscope.errors import InputError, NodeError
from onnxscope.formats.recording import schema
from onnxscope.formats.recording.load import load_recording
from onnxscope.formats.recording.save import save_recording
from onnxscope.inputs import prepare
from onnxscope.lanes.history import Call
from onnxscope.model import Node, load
from onnxscope.tensors import Difference, Statistics, Summary, to_host
from tests.support import real_models
from tests.support.control import body, deciding, looping, node
from tests.support.graphs import model_of, on_onnxruntime, ramp
from tests.support.planting import plant
from tests.support.recordings import concluded, finished, overflowing, played


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.onnxscope"


def plain(value):
    """Comparable across two loads of a model, with NaN equal to itself."""
    if isinstance(value, Node):
        return value.id, value.name
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.tolist() if value.dtype == object else value.tobytes()
    if hasattr(value, "__dataclass_fields__"):
        return {field.name: plain(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, Struct):
        return plain(structs.asdict(value))
    if isinstance(value, dict):
        return [(plain(key), plain(item)) for key, item in value.items()]
    return [plain(item) for item in value] if isinstance(value, list | tuple) else "NaN" if value != value else value


def answer(read, *arguments):
    try:
        return plain(to_host(read(*arguments)))
    except InputError:
        return "none"


def assert_plays_as(live, playback):
    deque(playback.run(), maxlen=0)
    assert plain(playback.records) == plain(live.records)
    assert (playback.finished, playback.failure) == (True, live.failure)
    assert plain(conclude(playback)) == plain(conclude(live))
    for record in live.records:
        for name in filter(None, (*record.node.reads, *record.node.outputs)):
            for lane in record.lanes:
                for read in ("value", "summary"):
                    found, expected = (answer(getattr(s, read), name, lane, record.index) for s in (playback, live))
                    assert found == expected, (read, name, lane, record.index)
            if len(record.lanes) == 2:
                assert answer(playback.difference, name, record.index) == answer(live.difference, name, record.index)


@pytest.mark.parametrize("build", [looping, deciding, overflowing])
def test_every_record_tensor_and_the_report_come_back(build, path):
    live = finished(*build(), b="gpu-fp16")
    assert_plays_as(live, played(live, path))


@pytest.mark.parametrize("otherwise", ["Neg", "NoSuchOp"])
def test_lanes_that_part_and_a_lane_that_fails(otherwise, path, monkeypatch):
    plant(monkeypatch, {"sum": np.zeros_like})
    live = finished(*deciding(otherwise))
    assert any(record.b is None for record in live.records) and bool(live.failure) == (otherwise != "Neg")
    assert_plays_as(live, played(live, path))


def test_a_second_model_and_a_dump(tmp_path):
    model, feeds = overflowing()
    twin = overflowing()[0]
    twin.graph.initializer[1].CopyFrom(numpy_helper.from_array(np.full((2, 32, 32), 300, np.float32), "gain"))
    np.savez(tmp_path / "dump.npz", t3=np.abs(feeds["x"]) + 3, y=on_onnxruntime(twin, feeds)[0])
    for settings in ({"b": "cpu", "model_b": load(twin)}, {"b": f"file:{tmp_path / 'dump.npz'}"}):
        live, report = concluded(model, feeds, **settings)
        assert report.blame
        assert_plays_as(live, played(live, tmp_path / settings["b"][:3]))


def test_values_of_every_kind(path):
    kinds = [np.bool_, np.uint64, np.float16, np.complex64, ml_dtypes.bfloat16, ml_dtypes.float8_e5m2, ml_dtypes.int4]
    feeds = {f"x{i}": np.array([[0, 1, 5]]).astype(kind) for i, kind in enumerate(kinds)}
    feeds |= {"text": np.array(["", "é\0"], object), "none": ramp(0, 3), "huge": np.array(2**63 - 1), "p": ramp(1, 2)}
    nodes = [node("Identity", [name], [f"{name}'"], name) for name in feeds]
    nodes += [
        node("SequenceConstruct", ["p", "none"], ["sequence"], "sequence"),
        node("Optional", [], ["nothing"], "nothing", type=helper.make_tensor_type_proto(1, [1])),
        node("ZipMap", ["p"], ["maps"], "maps", domain="ai.onnx.ml", classlabels_strings=["cat", "dog"]),
    ]
    live = finished(model_of(nodes, feeds, [each.output[0] for each in nodes], opset=21), feeds, b="cpu")
    playback = played(live, path)
    assert_plays_as(live, playback)
    assert playback.value("maps", "b") == [{"cat": 0.0, "dog": 1.0}]
    assert playback.summary("huge'", "a").statistics.maximum == 2**63 - 1
    assert plain(dict(playback.feeds.values)) == plain(feeds)


def test_a_reader_that_knows_no_coverage_does_not_say_match(tmp_path):
    model = load(model_of([helper.make_node("Sqrt", ["x"], ["y"])], feeds := {"x": -np.ones(4, np.float32)}, ["y"]))
    with closing(Stepper(model, prepare(model, feeds), "cpu", "numpy")) as stepper:
        list(stepper.run())
        save_recording(stepper, tmp_path / "run.onnxscope")
    recording = load_recording(tmp_path / "run.onnxscope")
    assert recording.report.verdict == "inconclusive" and recording.document.report.outputs["y"].incomparable


def test_the_format_has_a_place_for_every_field_of_the_records():
    """When this fails, add the field to schema.py with a default, and to encode.py and decode.py."""
    stored = {
        StepRecord: "index node stack a b precision tolerance local accumulated differences incoming note edited frame",
        LaneRecord: "execution outputs new_nan new_inf",
        Execution: "placement timing reason shaders",
        Timing: "kernel compile transfer",
        Report: "model backends devices tolerance outputs nodes findings amplified outside_cause harmless notes "
        "confirmed ranking unmatched samples coverage meanings frames texts",
        Summary: "description dtype shape statistics",
        Statistics: " ".join(["count", *schema.Statistics.__struct_fields__]),
        Difference: " ".join(schema.Difference.__struct_fields__),
        # A reproducer holds weights, and a recording has no lane to switch, so neither is kept.
        Finding: " ".join(["case", "switch", *schema.Finding.__struct_fields__]),
    }
    assert {kind: set(signature(kind).parameters) for kind in stored} == {
        kind: set(names.split()) for kind, names in stored.items()
    }
    assert set(Placement) == set(schema.Placement.__args__)


@pytest.mark.parametrize("seed", range(5))
def test_random_motions_and_breakpoints_land_where_a_live_run_does(seed, path):
    recorded = finished(*looping(), b="numpy")
    pair = Stepper(recorded.model, recorded.feeds, "cpu", "numpy"), played(recorded, path)
    for stepper in pair:
        stepper.breakpoints = [breakpoints.on_op("Neg"), breakpoints.at_node(stepper.model.find("end"))]
    random = np.random.default_rng(seed)
    for _ in range(60):
        motion = random.choice(["step_into", "step_over", "step_out", "step_back", "run", "jump", "run_to"])
        target, name = int(random.integers(30)), random.choice(["state", "t", "x", "y", "picked", "i"])
        seen = []
        for stepper in pair:
            arguments = {"jump": [target], "run_to": [stepper.model.find("keep")]}.get(motion, [])
            deque(getattr(stepper, motion)(*arguments) or (), maxlen=0)
            where = stepper.cursor, len(stepper.records), plain(stepper.upcoming), stepper.finished, str(stepper.hit)
            seen.append((where, answer(stepper.value, name, "b")))
        assert seen[0] == seen[1], (motion, name)


def test_the_limit_keeps_the_ends_and_the_blame_first_and_says_what_is_missing(path):
    model, feeds = overflowing()
    live, report = concluded(model, feeds, b="gpu-fp16")
    limit = 8 * 8192  # x and gain once, as the lanes agree on them; t3, t4 and y twice
    saved = save_recording(live, path, report, limit=limit)
    playback = played(live, path, limit=limit)
    deque(playback.run(), maxlen=0)
    assert sorted(playback.recording.left_out) == ["shift", "t0", "t1", "t2", "t5"]
    assert (saved.kept, saved.left_out) == (5, 5) and "5 more, which did not fit" in str(saved)
    assert "Left out of this recording" in conclude(playback).notes[-1] == playback.feeds.notes[-1]
    assert np.array_equal(playback.value("y", "a"), on_onnxruntime(model, feeds)[0])
    with pytest.raises(InputError, match=r"only the statistics of 't1'.*--record-limit"):
        playback.value("t1", "b")
    assert playback.summary("t1", "b") == live.summary("t1", "b") and playback.difference("t5") == live.difference("t5")
    with zipfile.ZipFile(path) as archive:
        assert sum(each.file_size for each in archive.infolist() if "tensors/" in each.filename) < limit + 200
    assert plain(dict(played(live, path, limit=0).feeds.values)) == plain(feeds)


def test_with_no_memory_budget_each_node_runs_only_once_more(path, monkeypatch):
    live, report = concluded(*overflowing(), b="gpu-fp16")
    runs, run = Counter(), Call.run
    monkeypatch.setattr(Call, "run", lambda call, values: runs.update([call]) or run(call, values))
    held = live.history.nbytes
    save_recording(live, path, report)
    assert set(runs.values()) == {1} and live.history.nbytes == held


def test_large_weights_anywhere_stay_out_of_the_graph_and_the_model_file_is_not_needed(path, tmp_path):
    def constant(name, size):
        return node("Constant", [], [name], name, value=numpy_helper.from_array(ramp(size) + 1))

    branch = body([node("Add", ["c", "inner"], ["u"], "add")], [], ["u"])
    branch.initializer.append(numpy_helper.from_array(ramp(5000) * 2, "inner"))
    nodes = [constant("c", 5000), constant("one", 1), node("Sum", ["picked", "w", "one", "x"], ["y"], "sum")]
    nodes.insert(2, node("If", ["yes"], ["picked"], "if", then_branch=branch, else_branch=branch))
    feeds = {"x": ramp(1)}
    model = model_of(nodes, feeds, ["y"], {"w": ramp(5000) * 3, "yes": np.bool_(True)})
    external = {"save_as_external_data": True, "location": "data", "size_threshold": 0, "convert_attribute": True}
    onnx.save(model, tmp_path / "model.onnx", **external)
    live = finished(tmp_path / "model.onnx", feeds, b="cpu")
    save_recording(live, path)
    (tmp_path / "model.onnx").unlink()
    (tmp_path / "data").unlink()
    playback = played(played(live, path), tmp_path / "copy")
    assert zipfile.ZipFile(path).getinfo("graph.onnx").file_size < 1000
    assert_plays_as(live, playback)
    assert playback.model.graph.inputs == live.model.graph.inputs
    assert playback.model.infer_signatures() == live.model.infer_signatures()


def test_what_needs_a_backend_is_refused_or_answered_from_the_file(path):
    model, feeds = overflowing()
    model.graph.initializer[0].CopyFrom(numpy_helper.from_array(np.full((2, 32, 32), 1e-9, np.float32), "shift"))
    live, report = concluded(model, {"x": feeds["x"] * 2}, b="gpu-fp16")
    playback = played(live, path)
    deque(playback.run(), maxlen=0)
    assert playback.notes == constant_warnings(live) != []
    assert conclude(playback).findings[0].cause == report.findings[0].cause
    with pytest.raises(InputError, match="recording"):
        Stepper(playback.model, playback.feeds)


def test_one_lane_an_edit_and_a_run_saved_midway(path):
    done = finished(*overflowing(), b=None)
    deque(done.edit("t3", "a", 4.0), maxlen=0)
    deque(done.jump(2), maxlen=0)
    playback = played(done, path)
    assert (done.cursor, len(list(playback.run())), playback.finished) == (2, 7, True)
    assert (playback.value("y", "a") == -32).all() and "edit of t3 in lane A" in playback.feeds.notes[0]

    midway = Stepper(done.model, done.feeds, "cpu", "numpy")
    deque(midway.jump(3), maxlen=0)
    playback.close()
    playback = played(midway, path)
    with pytest.raises(NodeError, match="recording ends here"):
        deque(playback.run(), maxlen=0)
    assert (playback.cursor, len(midway.records)) == (3, 3)
    with pytest.raises(InputError, match="no verdict"):
        conclude(playback)


def test_cancelling_leaves_the_old_file_and_a_usable_stepper(path):
    live, report = concluded(*overflowing(), b="gpu-fp16")
    path.write_text("old")
    held = live.history.nbytes

    def cancel(doing):
        if doing.startswith("Recording"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        save_recording(live, path, report, cancel)
    assert (list(path.parent.iterdir()), path.read_text(), live.history.nbytes) == ([path], "old", held)
    assert_plays_as(live, played(live, path))


@pytest.mark.full
@pytest.mark.parametrize("build", [real_models.minilm, real_models.piper])
def test_real_models(build, path):
    live = finished(*build(), b="gpu-fp16", memory=2 << 30)
    assert_plays_as(live, played(live, path, limit=2 << 30))
