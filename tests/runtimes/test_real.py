"""onnxruntime, its WebGPU plugin, OpenVINO and an old onnxruntime, all really run."""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest

import onnxscope
from onnxscope.analysis.profile import profile
from onnxscope.inputs import prepare
from onnxscope.lanes.opening import open_lane
from onnxscope.model import load
from onnxscope_resources import demo
from tests.support import real_models
from tests.support.runtimes import old_python, parsed, use_lavapipe

RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.standard_normal(shape, np.float32) / np.float32(np.prod(shape[1:]) ** 0.5)


SMALL = parsed(
    """(float[1,8,16,16] x) => (float[1,64] y) {
    conv = Conv<pads=[1,1,1,1]>(x, w) relu = Relu(conv) pool = GlobalAveragePool(relu) flat = Flatten(pool)
    dense = MatMul(flat, m) y = Tanh(dense) }""",
    w=normal(32, 8, 3, 3),
    m=normal(32, 64),
)
AUDIO = parsed(
    """(float[1,64,4] x) => (float[1,16,4] y) {
    first = Conv<pads=[1,1]>(x, w1) a = Tanh(first) odd = Conv<pads=[1,1]>(a, w2) b = Relu(odd)
    last = Conv(b, w3) y = Sigmoid(last) }""",
    w1=normal(129, 64, 3),
    w2=normal(128, 129, 3),
    w3=normal(16, 128, 1),
)
PADDED = parsed(
    """(float[1,2,6,6] x) => (float[1,2,6,6] y) {
    a = Sigmoid(x) pad = Pad(a, pads) pool = AveragePool<kernel_shape=[3,3], pads=[0,0,0,0]>(pad) y = Neg(pool) }""",
    pads=np.array([0, 0, 1, 1, 0, 0, 1, 1]),
)


@pytest.fixture
def lavapipe(monkeypatch):
    use_lavapipe(monkeypatch)


@pytest.fixture
def bf16():
    report = onnxscope.compare(SMALL, b="openvino-fused:CPU,precision=bf16")
    if not report.devices["b"].count("in bf16"):
        pytest.skip("this processor has no bfloat16")


@pytest.mark.parametrize("way", ["", "-fused"])
@pytest.mark.parametrize("lane", ["ort{}:CPU", "ort{}:WebGPU", "openvino{}:CPU,precision=f32"])
def test_healthy_models_match(request, lane, way):
    if "WebGPU" in lane:
        request.getfixturevalue("lavapipe")
    for model, feeds in ((SMALL, None), (demo.build(), demo.inputs())):
        report = onnxscope.compare(model, feeds, b=lane.format(way))
        assert (report.verdict, report.suspects, report.harmless, report.tolerance) == ("match", [], (), 1e-3)
        assert report.placements("b")["cpu"] >= 5 and report.total("b").kernel > 0


@pytest.mark.parametrize("lane", ["ort:WebGPU", "ort-fused:webgpu"])
def test_webgpus_wrong_convolution_is_blamed_alone_with_its_cure(lavapipe, lane):
    report = onnxscope.compare(AUDIO, b=lane)
    if report.verdict == "match" and onnxscope.compare(AUDIO, b="ort-fused:WebGPU").output_error.error < 1e-5:
        pytest.skip("this plugin is newer than 0.4.0, and has mended the fault")
    assert (report.blame, report.confirmed) == (["odd"], True)
    assert report.findings[0].remedy.startswith("Right with preferredLayout=NCHW: the outputs are then within")
    assert onnxscope.compare(AUDIO, b=f"{lane},preferredLayout=NCHW").verdict == "match"


def test_an_option_that_the_provider_refuses_is_bad_input(lavapipe):
    with pytest.raises(onnxscope.InputError, match=r"cannot start: Invalid preferred layout: sideways\.$"):
        onnxscope.compare(SMALL, b="ort:WebGPU,preferredLayout=sideways")


@pytest.mark.parametrize("lane", ["openvino", "openvino-fused"])
def test_reduced_precision_is_one_finding(bf16, lane):
    report = onnxscope.compare(SMALL, b=f"{lane}:CPU,precision=bf16")
    (finding,) = report.harmless
    assert (report.verdict, report.suspects, finding.nodes) == ("match", [], ())
    assert "computes in bf16" in finding.cause and "precision=f32" in finding.remedy
    report = onnxscope.compare(SMALL, b=f"{lane}:CPU,precision=bf16", tolerance=1e-5, node_tolerance=1e-5)
    assert (report.verdict, report.blame, report.harmless) == ("mismatch", [], ()) and "in bf16" in report.headline


def test_a_hint_that_openvino_ignores_is_not_believed():
    report = onnxscope.compare(SMALL, b="openvino-fused:CPU,precision=f16")
    assert "in f16" in report.devices["b"] or any("ignores precision=f16" in note for note in report.notes)


@pytest.mark.parametrize("way", ["ort", "ort-fused"])
def test_the_pad_fusion_of_onnxruntime_1_19_is_found_and_cured(way):
    """microsoft/onnxruntime#22177."""
    report = onnxscope.compare(PADDED, a=f"{way}:CPU", b=f"{way}:CPU,python={old_python()}")
    assert "1.19.2" in report.devices["b"] and (report.blame, report.confirmed) == (["pad", "pool"], True)
    assert report.findings[0].remedy.startswith("Right with disable=Pad_Fusion:")


@pytest.mark.parametrize(("lane", "package"), [("ort:WebGPU", "onnxruntime-ep-webgpu"), ("openvino:CPU", "openvino")])
def test_a_missing_runtime_gets_the_line_to_paste(lane, package):
    with pytest.raises(onnxscope.InputError, match=re.escape(f"`{old_python()} -m pip install {package}`")):
        onnxscope.compare(SMALL, b=f"{lane},python={old_python()}")


@pytest.mark.parametrize("lane", ["ort-fused", "openvino-fused:CPU,precision=f32"])
def test_a_fused_kernels_time_stands_at_the_nodes_that_it_covers(lane):
    nodes = {node.name: node for node in onnxscope.compare(SMALL, b=lane).nodes}
    assert nodes["conv"].time_us["b"] > 0 == nodes["relu"].time_us["b"]
    assert re.match(r"fused with conv into one .* counted at conv", nodes["relu"].worst.b.execution.reason)
    model = load(SMALL)
    opened = open_lane(model, prepare(model), lane)
    timed = profile(opened, 1, 3)
    opened.backend.close()
    assert (
        {len(entry.samples) for entry in timed.nodes} == {3} and timed.nodes[0].node.name == "conv" and timed.total > 0
    )


@pytest.mark.parametrize("inline", [1 << 30, 1 << 12], ids=["in a message", "through a file"])
def test_external_data_at_any_depth_is_that_which_the_model_was_opened_with(inline, tmp_path, monkeypatch):
    bodies = ", ".join(
        f"{side}_branch = b () => (float[512] {side}) {{ {side} = Add(x, w) }}" for side in ("then", "else")
    )
    nodes = f"k = Constant<value = float {{1}}>() z = If<{bodies}>(c) y = Mul(z, k)"
    model = parsed(f"(float[512] x, bool c) => (float[512] y) {{ {nodes} }}")
    model.graph.node[0].attribute[0].t.CopyFrom(onnx.numpy_helper.from_array(normal(512)))
    for attribute in model.graph.node[1].attribute:
        attribute.g.initializer.append(onnx.numpy_helper.from_array(normal(512), "w"))
    (folder := tmp_path / "model").mkdir()
    onnx.save(model, folder / "model.onnx", save_as_external_data=True, location="w.data", convert_attribute=True)
    opened = load(folder / "model.onnx")
    for place in (tmp_path, folder):
        (place / "w.data").write_bytes(bytes(1 << 14))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("onnxscope.runtimes.child._INLINE_BYTES", inline)
    monkeypatch.setattr("onnxscope.api.load", lambda _: opened)
    assert onnxscope.compare("model.onnx", b="ort-fused").headline == "The outputs are identical."


def test_a_model_too_large_for_one_message_goes_through_a_file(monkeypatch):
    monkeypatch.setattr("onnxscope.runtimes.child._INLINE_BYTES", 1 << 13)
    for lane in ("ort-fused", "openvino-fused:CPU,precision=f32"):
        assert onnxscope.compare(SMALL, b=lane).verdict == "match"


def test_the_manuals_engine_runs(tmp_path):
    manual = (Path(__file__).parents[2] / "docs/runtimes.md").read_text()
    (example,) = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    (tmp_path / "my_engine.py").write_text(example)
    model = parsed("(float[2,8] x) => (float[2,4] y) { a = MatMul(x, w) b = Add(a, a) y = Relu(b) }", w=normal(8, 4))
    report = onnxscope.compare(model, b=f"py:{tmp_path / 'my_engine.py'}")
    assert (report.verdict, report.fallbacks) == ("match", []) and len(
        [line for line in example.splitlines() if line]
    ) <= 15


@pytest.mark.full
@pytest.mark.parametrize("lane", ["ort:WebGPU", "ort-fused:WebGPU", "openvino:CPU", "openvino-fused:CPU"])
@pytest.mark.parametrize("source", [real_models.minilm, lambda: real_models.exported("resnet50")])
def test_real_models_match_with_no_suspect(lavapipe, source, lane):
    report = onnxscope.compare(*source(), b=lane)
    assert (report.verdict, report.suspects) == ("match", [])
