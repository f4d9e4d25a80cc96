"""Products of uint8 and int8 are exact on `cpu`, also on the processors where onnxruntime's saturate."""

import numpy as np
import pytest
from onnx import helper
from onnxruntime.quantization import QuantType

import onnxscope
from onnxscope.backends.cpu import pairs
from tests.support import quantised as q
from tests.support.graphs import one_node, run_node

ONE, STEP = np.float32(1), np.float32(4096)
saturating = pytest.mark.skipif(not pairs.saturate(), reason="this processor's 8-bit products do not saturate")


def operands(seed, *shapes):
    random = np.random.default_rng(seed)
    return random.integers(0, 256, shapes[0], np.uint8), random.integers(-128, 128, shapes[1], np.int8)


def contributed(op, *inputs, **attributes):
    model, feeds = one_node(op, *inputs, domain="com.microsoft", **attributes)
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    return onnxscope.run(model, feeds, on="cpu")["y0"]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("zero", [None, np.int8(-3)])
def test_every_form_of_a_product_is_exact(seed, zero):
    a, b = operands(seed, (5, 48), (48, 20))
    a[0, :2] = 0, 255  # so that a dynamic scale is 1
    sums, given, none = a.astype(int) @ (b.astype(int) - (zero or 0)), zero or np.int8(0), np.uint8(0)
    scales, tail = np.ones(20, np.float32), [] if zero is None else [zero]
    np.testing.assert_array_equal(run_node("MatMulInteger", a, b, none, *tail, on="cpu"), sums)
    np.testing.assert_array_equal(contributed("QGemm", a, ONE, none, b, ONE, given), sums)
    for scale in (ONE, scales)[: 1 + (zero is None)]:
        np.testing.assert_array_equal(contributed("MatMulIntegerToFloat", a, b, ONE, scale, none, *tail), sums)
        np.testing.assert_array_equal(contributed("DynamicQuantizeMatMul", a.astype("f4"), b, scale, *tail), sums)
    codes, last = np.rint(sums / 4096 + 128), (ONE, given, STEP, np.uint8(128))
    assert np.abs(run_node("QLinearMatMul", a, ONE, none, b, *last, on="cpu") - codes).max() <= 1
    image, filters = a[:, :, None, None], b.T[:, :, None, None].copy()
    assert np.abs(run_node("QLinearConv", image, ONE, none, filters, *last, on="cpu")[..., 0, 0] - codes).max() <= 1
    swapped = run_node("ConvInteger", filters, image, given, on="cpu")
    np.testing.assert_array_equal(swapped[..., 0, 0], sums.T)


def test_attention_over_one_token_gives_its_exact_values():
    x, weights = operands(0, (1, 1, 32), (32, 96))
    found = contributed("QAttention", x, weights, np.zeros(96, np.float32), ONE, ONE, num_heads=2)
    np.testing.assert_allclose(found, x.astype(int) @ weights[:, 64:], 1e-6)


def test_one_step_of_an_lstm_has_exact_gates():
    (x, w), (_, r) = operands(0, (1, 1, 32), (1, 32, 16)), operands(1, (), (1, 4, 16))
    x[0, 0, :2] = 0, 255
    grid = np.float32([2e-5]), np.int8([0])
    found = contributed("DynamicQuantizeLSTM", x.astype("f4"), w, r, *[None] * 5, *grid, *grid, hidden_size=4)
    i, o, _, c = (x.astype(int) @ w * 2e-5).reshape(4, 4)
    np.testing.assert_allclose(found.ravel(), np.tanh(np.tanh(c) / (1 + np.exp(-i))) / (1 + np.exp(-o)), atol=1e-5)


def test_large_weights_are_exact_after_small_ones_of_their_shape():
    a, b = operands(0, (4, 32), (32, 16))
    signature = "(uint8[4,32] a) => (int32[4,16] y, int32[4,16] z)"
    model = q.parsed(f"{signature} {{ y = MatMulInteger(a, small) z = MatMulInteger(a, b) }}", small=b // 4, b=b)
    np.testing.assert_array_equal(onnxscope.run(model, {"a": a}, on="cpu")["z"], a.astype(int) @ b)


def test_the_gpu_is_not_accused_of_onnxruntimes_saturation():
    model, samples = q.encoder()
    report = onnxscope.compare(q.quantised(model, samples, "dynamic", per_channel=True), samples[2], b="gpu")
    assert report.verdict == "match" and not report.suspects
    assert any("lacks VNNI" in note for note in report.notes) == pairs.saturate()


@saturating
@pytest.mark.parametrize(("a", "b", "wrong"), [("cpu", "ort", "B"), ("ort", "cpu", "A")])
def test_the_lane_that_saturates_is_named_with_its_cure(a, b, wrong):
    x, weights = operands(0, (4, 32), (32, 16))
    model = q.parsed("(uint8[4,32] x) => (int32[4,16] y) { y = MatMulInteger(x, w) }", w=weights)
    (finding,) = onnxscope.compare(model, {"x": x}, a=a, b=b).findings
    assert f"saturates in lane {wrong}" in finding.cause
    assert "x64quantprecision=1" in finding.remedy or "reduce_range" in finding.remedy  # 1.23's switch misses this node


@saturating
def test_a_harmless_neighbour_does_not_hide_a_fused_product_that_saturates():
    """The integer Softmax before it is a code off, and the two share a QuantizeLinear."""
    model, samples = q.encoder()
    report = onnxscope.compare(q.quantised(model, samples, "QDQ", per_channel=True), samples[2], b="ort-fused")
    assert report.confirmed and "/y" in report.blame and "/mixed" not in report.blame


@saturating
@pytest.mark.parametrize(("size", "guilty"), [(1 / 300, {"/m"}), (1, {"/a", "/m"})])
def test_products_that_share_their_input_do_not_hide_each_other(size, guilty):
    normal = np.random.default_rng(0).normal
    samples = [{"x": normal(size=(16, 32)).astype("f4")} for _ in range(6)]
    text = "(float[16,32] x) => (float[16,32] y) { a = MatMul(x, u) m = MatMul(x, w) y = Add(m, a) }"
    model = q.parsed(text, u=normal(size=(32, 32)) * size, w=normal(size=(32, 32)))
    twin = q.quantised(model, samples, "QDQ", per_channel=True, activation_type=QuantType.QUInt8)
    report = onnxscope.compare(twin, samples[2], b="ort-fused")
    assert report.confirmed and {"/a", "/m"}.intersection(report.blame) == guilty
    assert len(set(report.blame)) == len(report.blame)
