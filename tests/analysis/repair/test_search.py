"""What `fix-quant` chooses, checked by plain onnxruntime."""

import numpy as np
import onnx
import onnxruntime
import pytest

import onnxscope
from onnxscope.analysis.repair.quant.fix import find_quant_fix
from onnxscope.backends.cpu import pairs
from onnxscope.inputs import prepare
from onnxscope.model import load
from tests.support import quantised as q
from tests.support.graphs import on_onnxruntime
from tests.support.twins import reweighted


def mend(model, twin, samples, **settings):
    loaded = load(model)
    inputs = {str(number): prepare(loaded, feeds) for number, feeds in enumerate(samples)}
    fix = find_quant_fix(loaded, load(twin), inputs, **settings)
    return fix, fix.after.draft.proto()


def kinds(model):
    return [node.op_type for node in model.graph.node]


@pytest.mark.parametrize("form", ["dynamic", "QDQ", "QOperator"])
def test_outliers_move_into_the_weights_and_the_figures_are_onnxruntimes(form):
    model, samples = q.encoder()
    twin = q.quantised(model, samples, form)
    fix, proto = mend(model, twin, samples)
    assert not fix.failure and not fix.warnings and (fix.searched, fix.unseen) == (6, 3)
    assert fix.before.error.error == pytest.approx(q.error(model, twin, samples[2::3]), 1e-2)
    assert fix.after.error.error == pytest.approx(q.error(model, proto, samples[2::3]), 1e-2)
    assert q.error(model, proto, samples) <= 0.05 < fix.before.error.error
    (change,) = [change for change in fix.after.changes if change.nodes == ("/narrow",)]
    assert "outliers' scale moved" in change.what and change.after < change.before / 3
    assert fix.after.integers == fix.before.integers and fix.after.latency > 0
    assert set(fix.after.excluded) <= {node.name for node in model.graph.node}
    assert onnxscope.compare(model, samples[2], model_b=proto).verdict == "match"


@pytest.mark.skipif(not pairs.saturate(), reason="this processor's 8-bit products do not saturate")
def test_a_twin_whose_products_saturate_is_mended_in_integers():
    model, samples = q.encoder()
    fix, proto = mend(model, q.quantised(model, samples, "dynamic", per_channel=True), samples)
    assert q.error(model, proto, samples) <= 0.05 and fix.after.integers == fix.before.integers
    assert any("saturate on this processor" in change.why for change in fix.after.changes)


def test_the_samples_that_verify_do_not_shape_the_fix():
    model, samples = q.encoder()
    twin = q.quantised(model, samples, "QDQ")
    others = [{"ids": feeds["ids"][:, ::-1]} if i % 3 == 2 else feeds for i, feeds in enumerate(samples)]
    assert mend(model, twin, samples)[1] == mend(model, twin, others)[1]


def test_a_fix_that_fails_only_on_unseen_samples_is_none():
    model = q.parsed("(float[64] x) => (float[64] y) { y = Abs(x) }")
    rounded = "(float[64] x) => (float[64] y) { c = QuantizeLinear(x, s, z) r = DequantizeLinear(c, s, z) y = Abs(r) }"
    samples = [{"x": np.linspace(0, 500 if number == 5 else 1, 64, dtype="f4")} for number in range(6)]
    fix, _ = mend(model, q.parsed(rounded, s=0.5, z=np.uint8(0)), samples)
    assert fix.failure and fix.after.error.error > 0.5


def test_boxes_and_scores_get_a_scale_each():
    model, twin, samples = q.detector()
    fix, proto = mend(model, twin, samples)
    (change,) = fix.after.changes
    assert (
        not fix.failure and change.nodes == ("/out",) and "separate scales" in change.what and "reach 6" in change.why
    )
    a, b = (on_onnxruntime(each, samples[2])[0][:, 4:] for each in (model, proto))
    assert np.abs(a - b).max() < 0.01 and kinds(proto).count("QuantizeLinear") == 2 and not fix.after.departures


@pytest.mark.parametrize("form", ["QDQ", "QOperator"])
def test_a_badly_calibrated_network_gets_ranges_and_stays_in_integers(form, tmp_path):
    model, samples = q.convnet()
    twin = q.quantised(model, [{"image": samples[0]["image"] / 4}], form, prepared=True)
    fix, proto = mend(model, twin, samples)
    assert q.error(model, proto, samples) <= 0.05 < q.error(model, twin, samples)
    assert any("a better range" in change.what and "but the samples have" in change.why for change in fix.after.changes)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tmp_path / "as-run.onnx")
    options.add_session_config_entry("session.qdqisint8allowed", "1")
    onnxruntime.InferenceSession(proto.SerializeToString(), options)
    assert fix.after.integers == 1 and kinds(onnx.load(tmp_path / "as-run.onnx")).count("QLinearConv") == 3


def test_a_tight_tolerance_leaves_the_format_and_says_where():
    model, samples = q.encoder()
    fix, proto = mend(model, q.quantised(model, samples, "QOperator"), samples, tolerance=0.012)
    assert q.error(model, proto, samples) <= 0.012 and fix.after.integers < fix.before.integers
    assert any("MatMul takes the place of QLinearMatMul in /" in words for words in fix.after.departures)


def test_four_bits_get_the_least_error_within_each_size():
    model, samples = q.encoder(outlier=1)
    twin = q.packed(model)
    errors = [q.error(model, twin, samples)]
    for extra in (1500, 3500):
        fix, proto = mend(model, twin, samples, max_size=twin.ByteSize() + extra)
        assert (
            not fix.failure and proto.ByteSize() <= twin.ByteSize() + extra and kinds(proto).count("MatMulNBits") == 3
        )
        errors.append(q.error(model, proto, samples))
    assert errors[0] > errors[1] > errors[2] and errors[2] < errors[0] / 4
    assert any(change.what == "8 bits for 4" for change in fix.after.changes)


def test_a_tied_embedding_stays_tied():
    random = np.random.default_rng(0)
    table = random.normal(size=(64, 32))
    head = "(int64[9] ids) => (float[9,64] logits) { "
    model = q.parsed(head + "x = Gather(table, ids) h = Tanh(x) logits = MatMul(h, out) }", table=table, out=table.T)
    stored = {each.name: onnx.numpy_helper.to_array(each) for each in q.packed(model).graph.initializer}
    twin = q.parsed(
        head
        + """rows = Reshape(data, shape)
        x = com.microsoft.GatherBlockQuantized<bits=4, block_size=16>(rows, ids, scale)
        h = Tanh(x)  logits = com.microsoft.MatMulNBits<K=32, N=64, bits=4, block_size=16>(h, data, scale) }""",
        data=stored["out_Q4"],
        scale=stored["out_scales"],
        shape=np.array([64, 16]),
    )
    samples = [{"ids": random.integers(0, 64, 9)} for _ in range(6)]
    fix, proto = mend(model, twin, samples, tolerance=0.02)
    assert q.error(model, proto, samples) < 0.02 and fix.after.changes[0].nodes == ("/x", "/logits")
    assert sum(np.prod(each.dims) >= 1024 for each in proto.graph.initializer) == 1


def test_weights_that_the_quantiser_scaled_are_still_found():
    model, samples = q.encoder()
    factors = np.geomspace(0.5, 2, 64, dtype="f4")
    scaled = reweighted(reweighted(model, "up", lambda w: w * factors), "shift", lambda b: b * factors)
    twin = q.quantised(reweighted(scaled, "down", lambda w: w / factors[:, None]), samples, "dynamic", per_channel=True)
    fix, proto = mend(model, twin, samples)
    assert not fix.warnings and q.error(model, proto, samples) <= 0.05


def test_a_twin_of_another_model_is_no_fix_and_the_warning_says_why():
    model, samples = q.encoder()
    other = reweighted(model, "last", lambda w: w[::-1].copy())
    fix, _ = mend(model, q.quantised(other, samples, "dynamic"), samples)
    assert fix.failure and "It differs in more" in fix.warnings[0] and "no weights like last" in fix.warnings[1]


def test_an_output_that_is_not_quantised_keeps_its_own_tolerance():
    head = "(float[64] x) => (float[64] price, float[64] other) { price = Mul(x, k) "
    model = q.parsed(head + "other = Relu(x) }", k=1.0)
    rounded = "r = Relu(x) c = QuantizeLinear(r, s, z) other = DequantizeLinear(c, s, z) }"
    twin = q.parsed(head + rounded, k=1.03, s=1 / 255, z=np.uint8(0))
    assert mend(model, twin, [{"x": np.linspace(0, 1, 64, dtype="f4")}])[0].failure


def test_a_body_keeps_what_it_reads_from_outside():
    head = "(float[64] x, bool go) => (float[64] y) { "
    tail = "y = If<then_branch = a () => (float[64] t) { t = Neg(r) }, "
    tail += "else_branch = b () => (float[64] e) { e = Abs(r) }>(go) }"
    model = q.parsed(head + "r = Relu(x) " + tail)
    twin = q.parsed(
        head + "p = Relu(x) c = QuantizeLinear(p, s, z) r = DequantizeLinear(c, s, z) " + tail, s=1.0, z=np.uint8(0)
    )
    samples = [{"x": np.linspace(-1, 1, 64, dtype="f4"), "go": np.array(True)}]
    fix, proto = mend(model, twin, samples)
    assert not fix.failure and q.error(model, proto, samples) < 0.05
