"""The whole job on real models, against plain whole-model runs of onnxruntime."""

from functools import partial

import numpy as np
import onnx
import pytest

import onnxscope
from onnxscope.analysis.half.convert import to_half
from onnxscope.model import load
from tests.support import real_models
from tests.support.graphs import on_onnxruntime
from tests.support.planting import plant
from tests.support.twins import renamed, reweighted

LANES_DIFFER = 1e-6
"""The error of MiniLM's output on the GPU with no fault planted."""

full = pytest.mark.full
resnet50, distilgpt2, dinov2 = (partial(real_models.exported, name) for name in ("resnet50", "distilgpt2", "dinov2"))
CLASSICS = sorted(path.stem.removeprefix("light_") for path in real_models.CLASSIC.glob("*.onnx"))


def relative(actual, expected):
    return np.linalg.norm((actual - expected).ravel()) / np.linalg.norm(expected.ravel())


def names(entries):
    return [entry.name for entry in entries]


@pytest.mark.parametrize(
    "source",
    [
        pytest.param(real_models.minilm, id="minilm"),
        pytest.param(real_models.classic, id="classic resnet50"),
        *(pytest.param(source, id=source.args[0], marks=full) for source in (resnet50, distilgpt2, dinov2)),
        *(pytest.param(partial(real_models.classic, n), id=n, marks=full) for n in CLASSICS if n != "resnet50"),
    ],
)
def test_it_matches_on_the_gpu_with_no_fallback(source):
    model, feeds = source()
    (expected,) = on_onnxruntime(model, feeds)
    assert expected.std() / abs(expected).max() > 1e-3 and (expected != 0).mean() > 0.9, (
        "a degenerate output proves little"
    )
    with onnxscope.Debugger(model, feeds, memory=0) as debugger:
        report = debugger.report()
        assert (report.verdict, names(report.suspects), names(report.fallbacks)) == ("match", [], [])
        actual = debugger.tensor(*report.outputs, lane="b")
    assert relative(actual, expected) < 1e-4
    assert abs(actual - expected).max() < 1e-4 * max(1, abs(expected).max())


@full
@pytest.mark.parametrize("source", [real_models.minilm_int8, real_models.piper, real_models.kokoro])
def test_no_node_of_a_sensitive_model_is_a_suspect_or_falls_back(source):
    """These amplify rounding, so only each node's own error says anything about the kernels."""
    report = onnxscope.compare(*source(), tolerance=1e30)
    assert names(report.suspects) == []
    assert {entry.op for entry in report.fallbacks} <= {"RandomNormalLike"}


def test_minilm_runs_on_generated_inputs():
    outputs = onnxscope.run(real_models.minilm()[0], strict=True)
    assert outputs["last_hidden_state"].shape == (1, 16, 384) and np.isfinite(outputs["last_hidden_state"]).all()


def test_minilm_in_fp16_is_blamed_on_its_mask_constant_and_mended_by_clamping_it():
    with onnxscope.Debugger(*real_models.minilm(), b="gpu-fp16") as debugger:
        report = debugger.report()
        assert report.blame == names(report.suspects) == ["/Mul"]
        assert "/Constant_1_output_0, whose -3.403e38" in report.headline and "0 × -inf" in report.headline
        debugger.set_tensor("/Constant_1_output_0", -1e4, lane="b")
        assert debugger.report().verdict == "match"


@full
def test_distilgpt2_in_fp16_is_a_match_with_harmless_infs():
    report = onnxscope.compare(*distilgpt2(), b="gpu-fp16")
    assert report.verdict == "match" and report.harmless
    assert all(entry.worst.local.nonfinite for entry in report.suspects)


@full
@pytest.mark.parametrize("source", [resnet50, dinov2], ids=["resnet50", "dinov2"])
def test_no_suspect_in_fp16(source):
    assert names(onnxscope.compare(*source(), b="gpu-fp16").suspects) == []


@full
def test_piper_in_fp16_is_amplified_rounding():
    report = onnxscope.compare(*real_models.piper(), b="gpu-fp16")
    assert (report.verdict, report.blame) == ("mismatch", []) and "amplifies rounding" in report.headline


@full
def test_piper_matches_itself_with_its_noise_on():
    assert onnxscope.compare(*real_models.piper(), b="cpu").output_error.identical


def test_a_fault_in_masked_attention_scores_is_found(monkeypatch):
    scores = "/encoder/layer.2/attention/self/Add"
    plant(monkeypatch, {scores: lambda y: np.where(y > -1e4, 1.2 * y.clip(-1e4), y)})
    report = onnxscope.compare(*real_models.minilm())
    assert report.blame == names(report.suspects) == [scores]


def with_factor(path, node, factor):
    """The model with that node's result multiplied by `factor`."""
    model = onnx.load(path)
    faulty = model.graph.node[node.id]
    faulty.output[0] = "clean"
    model.graph.initializer.append(onnx.numpy_helper.from_array(factor, "factor"))
    model.graph.node.insert(node.id + 1, onnx.helper.make_node("Mul", ["clean", "factor"], node.outputs))
    return model


@pytest.mark.parametrize("seed", [pytest.param(seed, marks=[full] if seed > 2 else []) for seed in range(30)])
def test_three_wrong_kernels_in_minilm(monkeypatch, seed):
    """onnxruntime, on a model with one fault built in, says which of them matter alone."""
    path, feeds = real_models.minilm()
    random = np.random.default_rng(seed)
    kinds = {"MatMul", "Add", "Sub", "Div", "Softmax", "Erf", "Sqrt", "Pow", "ReduceMean"}
    candidates = [n for n in load(path).graph.nodes if n.op in kinds and n.name.startswith("/e") and not n.static]
    factors = {
        candidates[i]: np.float32(1 - 10 ** random.uniform(-3.5, -0.5))
        for i in random.choice(len(candidates), 3, False)
    }
    (clean,) = on_onnxruntime(path, feeds)
    spoiled = {n.name: on_onnxruntime(with_factor(path, n, f), feeds)[0] for n, f in factors.items()}
    alone = {name: relative(output, clean) for name, output in spoiled.items()}

    plant(monkeypatch, {node.name: partial(np.multiply, factor) for node, factor in factors.items()})
    report = onnxscope.compare(path, feeds)
    assert set(names(report.suspects)) == set(alone)
    effects = {finding.nodes[0].name: finding.effect.error for finding in report.findings if len(finding.nodes) == 1}
    assert effects == pytest.approx({name: alone[name] for name in effects}, abs=LANES_DIFFER)
    # Where a fault's effect is at the tolerance to within the lanes' own difference, onnxruntime cannot say which side.
    decided = [name for name in sorted(alone, key=alone.get, reverse=True) if abs(alone[name] - 1e-3) > LANES_DIFFER]
    whole = [name for name in decided if alone[name] > 1e-3]
    assert [name for name in effects if name in whole] == whole
    for finding in report.findings:  # Any other is blamed only for slices that onnxruntime too finds past tolerance.
        if len(finding.nodes) == 1 and (name := finding.nodes[0].name) in decided and name not in whole:
            part = finding.effect.part
            for index in part.indices:
                own, due = (output.take(index, part.axis) for output in (spoiled[name], clean))
                assert relative(own, due) > 1e-3 - LANES_DIFFER


def test_minilm_cast_to_fp16_is_blamed_on_its_mask_constant():
    path, feeds = real_models.minilm()
    report = onnxscope.compare(path, feeds, model_b=to_half(path))
    assert report.blame == names(report.suspects) == ["/Mul"] and "/Constant_1_output_0, whose" in report.headline


@full
def test_distilgpt2_cast_to_fp16_is_a_match_with_a_harmless_inf():
    path, feeds = distilgpt2()
    report = onnxscope.compare(path, feeds, model_b=to_half(path))
    assert report.verdict == "match" and "-inf" in report.harmless[0].cause


def test_int8_minilm_is_ranked_by_effect_with_its_outlier_channels():
    report = onnxscope.compare(*real_models.minilm(), model_b=real_models.minilm_int8()[0])
    assert report.blame[0] == "/encoder/layer.0/output/dense/MatMul" and "outliers in channel" in report.headline
    assert "weights do the harm" in report.headline, "with only this weight dequantised, onnxruntime is 54% off"
    assert len(report.ranking) == 39 and report.unmatched == ()


@pytest.mark.parametrize(("layer", "rename"), [("attention/self/key", False), ("attention/self/query", True)])
def test_a_changed_weight_in_minilm_is_blamed_on_its_node_alone(layer, rename):
    path, feeds = real_models.minilm()
    changed = f"/encoder/layer.2/{layer}/MatMul"
    twin = reweighted(onnx.load(path), load(path).find(changed).inputs[1], lambda weight: weight[::-1])
    report = onnxscope.compare(path, feeds, model_b=renamed(twin) if rename else twin)
    assert report.blame == names(report.suspects) == [changed]
