"""One fault in a twin from onnxruntime's quantiser: which node is accused, and of what."""

import ml_dtypes
import numpy as np
import pytest
from onnx import numpy_helper

import onnxscope
from onnxscope.analysis.half.convert import to_half
from tests.support.quantised import parsed, quantised
from tests.support.twins import reweighted

FORMS = ["QDQ", "QOperator", "dynamic"]
FEEDS = {"x": np.random.default_rng(1).standard_normal((2, 4, 8, 8), np.float32)}


def convs(pads="1,1,1,1"):
    normal = np.random.default_rng(0).normal
    body = f"c = Conv<pads=[{pads}]>(x, w1, b1) r = Relu(c) d = Conv(r, w2, b2) s = Relu(d) y = Conv(s, w3)"
    shapes = {"w1": (8, 4, 3, 3), "b1": 8, "w2": (8, 8, 1, 1), "b2": 8, "w3": (8, 8, 1, 1)}
    weights = {name: normal(0, 0.25, shape) for name, shape in shapes.items()}
    return parsed(f"(float[2,4,8,8] x) => (float[2,8,8,8] y) {{ {body} }}", **weights)


def twin(model, form, feeds=FEEDS, **settings):
    return quantised(model, [feeds], form, reduce_range=True, **settings)


def finding(a, b, feeds=FEEDS):
    (found,) = onnxscope.compare(a, feeds, model_b=b).findings
    return found


@pytest.mark.parametrize(("op", "position"), [("writer", 6), ("reader", 1)])
def test_a_scale_that_one_node_has_wrong_is_told_with_both_nodes(op, position):
    b = twin(convs(), "QOperator")
    first, second, _ = (each for each in b.graph.node if each.op_type == "QLinearConv")
    node = first if op == "writer" else second
    scale = next(numpy_helper.to_array(each) for each in b.graph.initializer if each.name == node.input[position])
    b.graph.initializer.append(numpy_helper.from_array(scale * np.float32(2), "doubled"))
    node.input[position] = "doubled"
    cause = finding(convs(), b).cause
    assert f"where {first.name} writes" in cause and f"but {second.name} reads it" in cause


def test_a_scale_that_calibration_left_infinite_is_told():
    b = reweighted(twin(convs(), "QDQ"), "r_scale", lambda scale: scale * np.float32(np.inf))
    assert "has the scale +inf" in onnxscope.compare(convs(), FEEDS, model_b=b).headline


@pytest.mark.parametrize("form", FORMS)
def test_a_wrong_attribute_is_not_put_down_to_quantisation(form):
    assert "has pads=[0, 0, 2, 2] for [1, 1, 1, 1]" in finding(convs(), twin(convs("0,0,2,2"), form)).cause


def test_a_wrong_attribute_is_told_though_it_is_within_a_quantised_nodes_tolerance():
    def model(epsilon):
        body = f"y = LayerNormalization<epsilon={epsilon}>(x, g)"
        return parsed(f"(float[2,4,8,8] x) => (float[2,4,8,8] y) {{ {body} }}", g=np.ones(8))

    assert "has epsilon=0.2" in finding(model(0.001), twin(model(0.2), "QDQ")).cause


def test_the_add_that_gives_a_dynamic_conv_its_bias_is_no_extra_node():
    found = finding(convs(), twin(reweighted(convs(), "b1", lambda b: b * -8), "dynamic"))
    assert found.cause.startswith("/c is quantised") and "its bias" in found.remedy


@pytest.mark.parametrize("form", FORMS)
def test_a_weight_that_is_far_off_is_to_be_checked_before_it_gets_more_bits(form):
    found = finding(convs(), reweighted(twin(convs(), form), "w2_quantized", lambda w: w[::-1].copy()))
    assert "its weights do the harm: w2" in found.cause and found.remedy.startswith("Check its values")


@pytest.mark.parametrize(("form", "scale"), [("QDQ", "s_scale"), ("QOperator", "d_scale")])
def test_a_range_that_is_too_narrow_is_not_laid_on_the_reader_unless_that_has_a_fault_too(form, scale):
    b = reweighted(twin(convs(), form), scale, lambda each: each / 4)
    report = onnxscope.compare(convs(), FEEDS, model_b=b)
    assert report.blame == ["/s"] and "/y ranks high only as the range of /s cuts off its input." in report.notes
    for spoil in (lambda w: w[::-1].copy(), lambda w: w * (np.arange(8) > 2).astype(w.dtype)[:, None, None]):
        both = reweighted(b, "w3_quantized", spoil)
        assert sorted(onnxscope.compare(convs(), FEEDS, model_b=both).blame) == ["/s", "/y"]


def narrow(spoil):
    """A range that is too narrow, and a reader whose first column is faint."""
    random, head = np.random.default_rng(0), "(float[32,16] x) => (float[32,16] y)"
    w, v = np.float32(random.normal(0, 0.25, (2, 16, 16)))
    v[:, 0] /= 100
    theirs = v * np.float32([spoil] + [1] * 15)
    body = "p = MatMul(x, w) q = QuantizeLinear(p, s, z) d = DequantizeLinear(q, s, z) y = MatMul(d, v)"
    a = parsed(f"{head} {{ p = MatMul(x, w) y = MatMul(p, v) }}", w=w, v=v)
    b = parsed(f"{head} {{ {body} }}", w=w, v=theirs, s=0.008, z=np.uint8(128))
    return a, {"x": random.standard_normal((32, 16), np.float32)}, b


@pytest.mark.parametrize(("spoil", "blame"), [(1, ["/p"]), (0, ["/p", "/y"])])
def test_a_readers_fault_in_a_faint_channel_does_not_hide_behind_a_narrow_range(spoil, blame):
    a, feeds, b = narrow(spoil)
    assert sorted(onnxscope.compare(a, feeds, model_b=b).blame) == blame


def test_a_reader_whose_weight_is_edited_is_not_cleared():
    a, feeds, b = narrow(1)
    with onnxscope.Debugger(a, feeds, model_b=b) as debugger:
        debugger.run()
        debugger.set_tensor("v", -debugger.tensor("v", "a"), "a")
        assert sorted(debugger.report().blame) == ["/p", "/y"]


def test_a_product_is_not_matched_with_the_codes_of_its_sum_with_a_bias():
    normal = np.random.default_rng(0).normal
    body = "p = MatMul(x, w) s = Add(p, b) e = Erf(s) y = Mul(s, e)"
    a = parsed(f"(float[32,16] x) => (float[32,16] y) {{ {body} }}", w=normal(0, 0.25, (16, 16)), b=normal(0, 0.07, 16))
    feeds = {"x": np.float32(normal(size=(32, 16)))}
    with onnxscope.Debugger(a, feeds, model_b=twin(a, "QOperator", feeds, prepared=True)) as debugger:
        debugger.run()
        assert debugger.tensor("s").shape == (32, 16)
        with pytest.raises(onnxscope.InputError, match="no tensor that matches 'p'"):
            debugger.tensor("p")


@pytest.mark.parametrize("first", FORMS[:2])
@pytest.mark.parametrize("second", FORMS)
def test_between_two_quantised_models_only_the_faulty_stretch_is_accused(first, second):
    a, b = twin(convs(), first), twin(convs(), second)
    assert onnxscope.compare(a, FEEDS, model_b=b).verdict == "match"
    name = next(each.name for each in b.graph.initializer if each.name.startswith("w1_quantized"))
    report = onnxscope.compare(a, FEEDS, model_b=reweighted(b, name, lambda w: w[::-1].copy()))
    assert (report.verdict, len(report.blame)) == ("mismatch", 1)


def test_a_float16_model_cannot_lend_its_overflows_to_a_quantised_twin():
    with pytest.raises(onnxscope.InputError, match="Compare each with the float32 original"):
        onnxscope.compare(to_half(convs()), FEEDS, model_b=twin(convs(), "dynamic"))


@pytest.mark.parametrize(
    ("body", "zero"),
    [
        ("q = QuantizeLinear(p, s, z) r = DequantizeLinear(q, s, z) d = Mul(r, k)", ml_dtypes.float8_e4m3fn(0)),
        ("q = QuantizeLinear(p, s, z) c = Identity(z) r = DequantizeLinear(q, s, c) d = Mul(r, k)", np.uint8(128)),
        ("q = QuantizeLinear(p, s, z) d = DequantizeLinear(q, sk, z)", np.uint8(128)),
    ],
    ids=["float8", "a computed zero point", "a Mul folded into the scale"],
)
def test_scales_that_do_no_harm_are_not_called_misread(body, zero):
    random, head = np.random.default_rng(0), "(float[32,16] x) => (float[32,16] y)"
    w, feeds = np.float32(random.normal(0, 0.25, (16, 16))), {"x": random.standard_normal((32, 16), np.float32)}
    a = parsed(f"{head} {{ p = MatMul(x, v) d = Mul(p, k) y = MatMul(d, w) }}", v=w, w=w, k=8.0)
    b = parsed(f"{head} {{ p = MatMul(x, v) {body} y = MatMul(d, w) }}", v=w, w=-w, k=8.0, s=0.04, sk=0.32)
    b.graph.initializer.append(numpy_helper.from_array(np.asarray(zero), "z"))
    b.opset_import[0].version, b.ir_version = 21, 10
    found = finding(a, b, feeds)
    assert found.cause.startswith("/y") and "reads it with" not in found.cause


def test_a_clip_whose_top_alone_is_folded_into_a_range_is_judged_with_its_writer():
    random, body = np.random.default_rng(0), "p = MatMul(x, w) r = Clip(p, low, high) y = MatMul(r, v)"
    w, feeds = random.normal(0, 0.25, (16, 16)), {"x": random.standard_normal((32, 16), np.float32)}
    a = parsed(f"(float[32,16] x) => (float[32,16] y) {{ {body} }}", w=w, v=w, low=0.2, high=1.0)
    assert onnxscope.compare(a, feeds, model_b=twin(a, "QOperator", feeds)).blame == ["/r"]
