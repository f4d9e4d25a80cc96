"""Lane B as a dump, as one of onnxruntime's providers, and as its fused run."""

import json
import re

import numpy as np
import onnxruntime
import pytest
from onnx import numpy_helper

import onnxscope
from onnxscope_resources import demo
from tests.support.control import body, node
from tests.support.graphs import assert_same, model_of, on_onnxruntime, ramp

WRONG = "/up/Resize"


def dumped(wrong=True):
    """Every tensor of the demo, from an engine whose Resize aligns corners."""
    model = demo.build()
    if wrong:
        (resize,) = [each for each in model.graph.node if each.name == WRONG]
        resize.attribute.add(name="coordinate_transformation_mode", s=b"align_corners", type=3)
    for each in model.graph.node[:-1]:
        model.graph.output.add(name=each.output[0])
    return dict(zip((value.name for value in model.graph.output), on_onnxruntime(model, demo.inputs()), strict=True))


def against(tensors, tmp_path, inputs=demo.inputs):
    np.savez(tmp_path / "dump.npz", **tensors)
    return onnxscope.compare(demo.build(), inputs(), b=f"file:{tmp_path / 'dump.npz'}")


def test_a_dump_with_one_wrong_operator_is_blamed_on_that_node_alone(tmp_path):
    assert against(dumped(wrong=False), tmp_path).verdict == "match"
    report = against(dumped(), tmp_path)
    assert (report.verdict, report.blame, report.confirmed) == ("mismatch", [WRONG], False)
    assert report.nodes[-1].accumulated_error > 1e-3 > report.nodes[-1].local_error
    assert (report.nodes[0].placement["b"], report.nodes[0].time_us["b"]) == ("supplied", None)


def test_a_partial_dump_is_judged_at_the_next_tensor_it_has(tmp_path):
    tensors = dumped()
    kept = {name: tensors[name].ravel() for name in ("/block/Add_output_0", "/head/Conv_output_0")}
    report = against(kept | {"timestamp": np.zeros(1)}, tmp_path)
    assert (report.blame, len(report.unmatched)) == (["/head/Conv"], len(report.nodes) - 2)
    notes = " ".join(report.notes)
    assert "matched no tensor: timestamp" in notes and "lacks the output stylised" in report.coverage.gaps[0]


def test_a_dump_by_module_name_brings_its_own_inputs(tmp_path):
    tensors = dumped()
    modules = {"block.first": "/block/first/Conv", "norm2": "/norm2/Mul", "block": "/block/Add", "up": WRONG}
    hooked = {module: tensors[f"{name}_output_0"] for module, name in modules.items()}
    report = against(hooked | demo.inputs(), tmp_path, inputs=lambda: None)
    assert report.blame == [WRONG] and "Taken from the dump: image." in report.notes


def test_a_folder_of_half_precision_files_with_flattened_names(tmp_path):
    for name, array in dumped(wrong=False).items():
        with np.errstate(over="ignore"):
            np.save(tmp_path / f"{name.replace('/', '_')}.npy", array.astype(np.float16) if "Conv" in name else array)
    report = onnxscope.compare(demo.build(), demo.inputs(), b=f"file:{tmp_path}")
    assert (report.verdict, report.suspects, report.unmatched, report.tolerance) == ("match", [], (), 1e-2)


def test_an_fp16_engine_that_dumps_float32_is_judged_as_fp16(tmp_path):
    with onnxscope.Debugger(demo.build(), demo.inputs(), a="gpu-fp16", b=None) as engine:
        engine.run()
        report = against({name: engine.tensor(name) for name in dumped()}, tmp_path)
    assert (report.blame, report.tolerance) == ([demo.FAULT], 1e-2) and "overflows float16" in report.headline


def test_a_dump_cannot_be_edited_or_match_nothing(tmp_path):
    with pytest.raises(onnxscope.InputError, match=r"No array in .* is named after .* It has logits"):
        against({"logits": ramp(3)}, tmp_path)
    with (
        onnxscope.Debugger(demo.build(), b="ort-fused") as debugger,
        pytest.raises(onnxscope.InputError, match="cannot be edited"),
    ):
        debugger.set_tensor("image", 0, "b")


def test_a_provider_runs_node_by_node():
    report = onnxscope.compare(demo.build(), demo.inputs(), a="numpy", b="ort:cpu")
    assert (report.verdict, {entry.placement["b"] for entry in report.nodes}) == ("match", {"cpu", "host"})


@pytest.mark.parametrize("backend", ["ort:Quantum", "ort-fused:Quantum"])
def test_an_unavailable_provider_gets_the_list_of_those_installed(backend):
    with pytest.raises(onnxscope.InputError, match=r"Those installed are: .*CPU"):
        onnxscope.compare(demo.build(), b=backend)


@pytest.mark.skipif(
    "AzureExecutionProvider" not in onnxruntime.get_available_providers(), reason="needs a second provider"
)
def test_nodes_that_a_provider_leaves_to_the_cpu_are_named():
    """The Azure provider has no kernel for any standard operator, and so runs nothing."""
    model = model_of([node("Neg", ["x"], ["y"], "negate")], {"x": ramp(3)}, ["y"])
    (fallback,) = onnxscope.compare(model, b="ort:Azure").fallbacks
    assert fallback.worst.b.execution.reason == "AzureExecutionProvider leaves it to the CPU"
    assert "ort-fused:Azure left 1 node to the CPU: negate." in onnxscope.compare(model, b="ort-fused:Azure").notes


def test_a_fused_run_that_observing_does_not_change():
    with onnxscope.Debugger(demo.build(), demo.inputs(), b="ort-fused") as debugger:
        report = debugger.report()
        assert (report.verdict, report.suspects) == ("match", [])
        assert "Observing every tensor leaves the result as it is." in report.notes
        assert_same(debugger.tensor("stylised", "b"), on_onnxruntime(demo.build(), demo.inputs())[0])


def test_a_fused_run_keeps_its_own_result_and_is_narrowed_to_the_fusion():
    """onnxruntime folds the two factors into one that underflows, unless the tensor between them is an output."""
    tiny = np.float32(1e-25)
    nodes = [
        node("Neg", ["x"], ["a"]),
        node("Mul", ["a", "tiny"], ["b"], "before"),
        node("MatMul", ["b", "w"], ["c"], "project"),
    ]
    nodes += [node("Mul", ["c", "tiny"], ["d"], "after"), node("Neg", ["d"], ["e"]), node("Abs", ["e"], ["y"])]
    feeds = {"x": (ramp(2, 2) + 1) * np.float32(1e30)}
    model = model_of(nodes, feeds, ["y"], {"tiny": tiny, "w": ramp(2, 2) + 1})
    assert not on_onnxruntime(model, feeds)[0].any()
    report = onnxscope.compare(model, feeds, b="ort-fused")
    assert (report.verdict, report.blame, [n.name for n in report.unmatched]) == (
        "mismatch",
        ["before", "project", "after"],
        ["project"],
    )
    assert "Observing changes the result, since it stops a fusion: c must stay hidden." in report.notes


def test_a_dump_that_lacks_an_output_is_inconclusive(tmp_path):
    name = "/head/Conv_output_0"
    report = against({name: dumped(wrong=False)[name]}, tmp_path)
    assert report.verdict == "inconclusive" and "lacks the output stylised" in report.summary


def test_a_dump_that_mismatches_on_generated_inputs_asks_for_its_own(tmp_path):
    np.savez(tmp_path / "dump.npz", y=ramp(3))
    model = model_of([node("Neg", ["x"], ["y"])], {"x": ramp(3)}, ["y"])
    assert "--inputs" in onnxscope.compare(model, b=f"file:{tmp_path / 'dump.npz'}").findings[0].remedy


def test_a_fused_runs_sequence_output_is_its_own():
    feeds = {"x": ramp(3)}
    model, other = (model_of([node("SequenceConstruct", list(xs), ["y"], "it")], feeds, ["y"]) for xs in ("x", "xx"))
    assert onnxscope.compare(model, feeds, b="ort-fused").headline == "The outputs are identical."
    assert onnxscope.compare(model, feeds, b="ort-fused", model_b=other).blame == ["it"]


def test_a_fused_quantised_twin_is_judged_as_quantised():
    feeds, weights = {"x": ramp(64)}, {"scale": np.float32(0.7)}
    pair = [node("QuantizeLinear", ["x", "scale"], ["q"]), node("DequantizeLinear", ["q", "scale"], ["d"])]
    twin = model_of([*pair, node("Neg", ["d"], ["y"])], feeds, ["y"], weights)
    report = onnxscope.compare(model_of([node("Neg", ["x"], ["y"])], feeds, ["y"]), feeds, b="ort-fused", model_b=twin)
    assert (report.verdict, report.suspects) == ("match", []) and report.output_error.error > 1e-3


@pytest.mark.parametrize(("t", "y", "blame"), [(2, -2, ["before"]), (1, -2, ["branch"])])
def test_a_dump_blames_a_body_only_for_its_own_fault(tmp_path, t, y, blame):
    branch = body([node("Neg", ["t"], ["u"])], [], ["u"])
    nodes = [node("Abs", ["x"], ["t"], "before")]
    nodes += [node("If", ["yes"], ["y"], "branch", then_branch=branch, else_branch=branch)]
    model = model_of(nodes, {"x": ramp(3)}, ["y"], {"yes": np.bool_(True)})
    np.savez(tmp_path / "dump.npz", x=ramp(3), t=t * ramp(3), y=y * ramp(3))
    assert onnxscope.compare(model, b=f"file:{tmp_path / 'dump.npz'}").blame == blame


def test_a_fused_runs_random_numbers_are_not_called_a_wrong_kernel():
    model = model_of([node("RandomNormalLike", ["x"], ["y"], "noise")], {"x": ramp(8)}, ["y"])
    assert "noise is random, and lane B drew its own numbers" in onnxscope.compare(model, b="ort-fused").headline


def test_a_conv_with_its_batch_norm_folded_in_is_matched_with_the_norms_hook(tmp_path):
    tensors = dumped()
    folded = tensors["/block/first/Conv_output_0"]
    hooked = {"block.first": 3 * folded + 1, "block.norm": folded, "block.other_norm": -folded}
    report = against(hooked | {"up": tensors[f"{WRONG}_output_0"]}, tmp_path)
    assert report.blame == [WRONG] and not any("matched no tensor" in note for note in report.notes)


@pytest.mark.parametrize("b", ["cpu", "gpu", "ort-fused", "file"])
def test_a_dump_can_be_lane_a(tmp_path, b):
    np.savez(tmp_path / "right.npz", **dumped(wrong=False))
    b = f"file:{tmp_path / 'right.npz'}" if b == "file" else b
    for wrong, blame in ((False, []), (True, [WRONG])):
        tensors = dumped(wrong)
        del tensors["/block/first/Conv_output_0"]
        np.savez(tmp_path / "dump.npz", **tensors, **demo.inputs())
        report = onnxscope.compare(demo.build(), a=f"file:{tmp_path / 'dump.npz'}", b=b)
        assert (report.verdict, report.blame, report.confirmed) == ("mismatch" if wrong else "match", blame, False)


@pytest.mark.parametrize("summary", [False, True])
def test_a_folder_as_trtexec_writes_it(tmp_path, summary):
    """Numbered files with safe names, for each of two runs, and a summary that may have bare `inf` in it."""
    listed = []
    for number, (name, array) in enumerate([*dumped().items(), *dumped(wrong=False).items()]):
        file = re.sub(r"[^A-Za-z0-9._,-]", "_", f"{number:04}_{name}{'_to_float' * (number % 2)}.npy")
        np.save(tmp_path / file, array)
        listed.append({"name": name, "statistics": {"max": "@"}, "files": {"numpy": file}})
    if summary:
        (tmp_path / "tensor_summary.json").write_text(json.dumps({"tensors": listed}, indent=2).replace('"@"', "inf"))
    report = onnxscope.compare(demo.build(), demo.inputs(), b=f"file:{tmp_path}")
    assert (report.blame, report.unmatched) == ([WRONG], ())


def test_a_folder_as_onnxruntimes_node_dump_writes_it(tmp_path):
    for name, array in (dumped() | demo.inputs()).items():
        file = re.sub("[^A-Za-z0-9]", "_", name) + "_rank_0.tensorproto"
        (tmp_path / file).write_bytes(numpy_helper.from_array(array, name).SerializeToString())
    report = onnxscope.compare(demo.build(), b=f"file:{tmp_path}")
    assert (report.blame, report.unmatched) == ([WRONG], ())


def test_every_cast_and_substitution_is_told(tmp_path):
    tensors = dumped(wrong=False)
    folded = tensors["/block/first/Conv_output_0"]
    given = {"block.first": folded + 1, "block.norm": folded, "stylised": tensors["stylised"].ravel().astype("f8")}
    notes = " ".join(against(given, tmp_path).notes)
    assert "/block/first/Conv_output_0 by block.norm" in notes and "Reshaped: stylised" in notes
    assert "Cast from float64 to float32, without loss: stylised" in notes


def test_a_dump_from_other_inputs_says_so(tmp_path):
    report = against(dumped() | {"image": demo.inputs()["image"] * 1.01}, tmp_path)
    assert any("made from another image" in note for note in report.notes)


def test_a_dump_is_not_blamed_for_how_it_passes_on_a_nan(tmp_path):
    nodes = [node("Neg", ["x"], ["t"], "first"), node("MaxPool", ["t"], ["p"], "pool", kernel_shape=[2, 2])]
    feeds = {"x": ramp(1, 1, 4, 4)}
    model, t = model_of([*nodes, node("Neg", ["t"], ["y"], "last")], feeds, ["p", "y"]), -feeds["x"]
    t[0, 0, 1, 1] = np.nan
    windows = np.lib.stride_tricks.sliding_window_view(t, (2, 2), (2, 3))
    for largest in (np.max, np.nanmax):
        np.savez(tmp_path / "dump.npz", t=t, p=largest(windows, (4, 5)), y=-t)
        report = onnxscope.compare(model, feeds, b=f"file:{tmp_path / 'dump.npz'}")
        assert report.blame == [each.name for each in report.suspects] == ["first"]
