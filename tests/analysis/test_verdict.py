"""Never a false match, and no false alarm: parts, coverage, tolerances, and what an error means for the task."""

import json

import numpy as np
import onnx
import pytest

import onnxscope
from onnxscope.analysis.verdict.scales import near_outputs
from onnxscope.model import load
from onnxscope_app.cli import main
from tests.support.control import node
from tests.support.graphs import model_of, on_onnxruntime
from tests.support.runtimes import engine, parsed


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


@pytest.fixture
def dumped(tmp_path):
    """Compares a model with a dump of these tensors."""

    def compare(model, feeds, **tensors):
        np.savez(tmp_path / "dump.npz", **tensors)
        return onnxscope.compare(model, feeds, b=f"file:{tmp_path / 'dump.npz'}")

    return compare


def negation(name="y"):
    return parsed(f"(float[] x) => (float[] {name}) {{ {name} = Neg(x) }}")


# Parts


@pytest.mark.parametrize("seed", range(24))
def test_a_small_slice_that_is_wrong_is_named_along_any_axis(seed, dumped):
    random = np.random.default_rng(seed)
    shape = random.integers(3, 12, random.integers(2, 5)).tolist()
    axis = int(random.integers(len(shape)))
    at = (slice(None),) * axis + (index := int(random.integers(shape[axis])),)
    x = normal(*shape, seed=seed)
    x[at] *= 1e-5
    y = -x
    y[at] *= random.choice([0, -1, 1.5])
    report = dumped(negation(), {"x": x}, y=y)
    part = report.outputs["y"].part
    assert (report.verdict, report.blame, part.axis, part.indices) == ("mismatch", ["y"], axis, (index,))
    assert report.outputs["y"].error < 1e-3 and part.words in report.summary


@pytest.mark.parametrize("lane", ["gpu", "gpu-fp16", "numpy"])
@pytest.mark.parametrize("tail", ["Relu(h)", "Softmax(h)", "Sigmoid(h)", "Identity(h)"])
def test_rounding_in_small_parts_is_no_alarm(lane, tail):
    """Some columns are all but closed, some rows are tiny, and the softmax has a long tail."""
    bias = np.where(np.arange(48) % 3, 0, -6).astype(np.float32)
    x = normal(16, 64) * np.float32(np.logspace(0, -2, 16))[:, None]
    text = f"(float[16,64] x) => (float[16,48] y) {{ p = MatMul(x, w) h = Add(p, bias) y = {tail} }}"
    report = onnxscope.compare(parsed(text, w=normal(64, 48, seed=1) / 3, bias=bias), {"x": x}, b=lane)
    assert report.verdict == "match", report.summary


def test_one_scale_for_boxes_and_scores():
    head = "(float[1,90,4] boxes, float[1,90,3] logits) => (float[1,90,7] out) { scores = Sigmoid(logits) "
    tail = "all = Concat<axis=2>(boxes, scores) q = QuantizeLinear(all, s, z) out = DequantizeLinear(q, s, z) }"
    twin = parsed(head + tail, s=np.float32(4), z=np.uint8(0))
    feeds = {"boxes": np.abs(normal(1, 90, 4)) * 250, "logits": normal(1, 90, 3)}
    report = onnxscope.compare(parsed(head + "out = Concat<axis=2>(boxes, scores) }"), feeds, model_b=twin, b="cpu")
    assert (report.verdict, report.blame) == ("mismatch", ["out"])
    assert "one quantisation scale" in report.headline and "4 to 6 (axis 2) are all zero" in report.headline


@pytest.mark.parametrize("count", [1, 7, 40])
@pytest.mark.parametrize("after", ["Cast<to=1>(all)", "Clip(all, low)", "Sqrt(all)", "Sin(all)", "CumSum(all, axis)"])
def test_lost_scores_are_seen_through_a_later_node(count, after, dumped):
    text = f"""(float[] boxes, float[] logits) => (float[] y) {{
        s = Sigmoid(logits) all = Concat<axis=1>(boxes, s) y = {after} }}"""
    model = parsed(text, low=np.float32(0), axis=np.int64(0))
    feeds = {"boxes": np.abs(normal(count, 4)) * 300 + 99, "logits": normal(count, 1) - 2}
    (y,) = on_onnxruntime(model, feeds)
    assert dumped(model, feeds, y=np.float16(y)).verdict == "match"
    assert dumped(model, feeds, y=np.float16(y * [1, 1, 1, 1, 0])).verdict == "mismatch"


def test_large_negative_values_are_judged_by_their_parts(dumped):
    x = (np.abs(normal(2, 64)) + 1) * np.float32([[1e9], [1e4]])
    assert dumped(negation(), {"x": x}, y=x * np.float32([[-1], [0]])).verdict == "mismatch"


def test_a_dumps_precision_follows_its_tensors(dumped):
    model, x = parsed("(float[] x) => (float[] y, float[] z) { y = Neg(x) z = Abs(x) }"), normal(99)
    assert dumped(model, {"x": x}, y=-x * np.float32(1.005), z=np.float16(abs(x))).blame == ["y"]
    x = np.arange(128, 384, dtype=np.float32) / 256  # These fit float16, though nothing was rounded.
    assert dumped(negation(), {"x": x}, y=-x - np.float32(1 / 256)).verdict == "mismatch"


def test_probabilities_that_are_all_but_zero_match(dumped):
    model, feeds = parsed("(float[8] x) => (float[8] y) { y = Sigmoid(x) }"), {"x": np.full(8, -17, np.float32)}
    assert dumped(model, feeds, y=np.full(8, 1.2e-7, np.float32)).verdict == "match"
    assert dumped(model, feeds, y=np.full(8, 0.2, np.float32)).verdict == "mismatch"


def test_values_that_are_only_small_are_still_judged(dumped):
    x = normal(32) * np.float32(1e-9)
    assert dumped(negation(), {"x": x}, y=x * np.float32(-1.3)).verdict == "mismatch"


def test_a_tolerance_follows_the_nodes_that_feed_an_output():
    head = "(float[64] x) => (float[64] exact, float[64] coarse) { exact = Mul(x, k) "
    model = parsed(head + "coarse = Abs(x) }", k=np.float32(2))
    tail = "r = Abs(x) q = QuantizeLinear(r, s, z) coarse = DequantizeLinear(q, s, z) }"
    for k, blame in ((2, []), (2.02, ["exact"])):
        twin = parsed(head + tail, k=np.float32(k), s=np.float32(3 / 255), z=np.uint8(0))
        report = onnxscope.compare(model, {"x": normal(64)}, model_b=twin, b="cpu")
        assert (report.blame, [gap.tolerance for gap in report.outputs.values()]) == (blame, [1e-3, 5e-2])


# Coverage


def test_an_output_that_the_dump_lacks_is_inconclusive_with_status_4(tmp_path, capsys):
    onnx.save(parsed("(float[4] x) => (float[4] y, float[4] z) { y = Neg(x) z = Exp(y) }"), tmp_path / "m.onnx")
    np.savez(tmp_path / "d.npz", x=normal(4), y=-normal(4))
    words = [tmp_path / "m.onnx", "-b", f"file:{tmp_path / 'd.npz'}", "--json", tmp_path / "r.json"]
    with pytest.raises(SystemExit, match="4"):
        main(["compare", *map(str, words)])
    assert "lacks the output z" in capsys.readouterr().out
    written = json.loads((tmp_path / "r.json").read_bytes())
    assert (written["verdict"], written["coverage"]["outputs_compared"]) == ("inconclusive", 1)


def test_a_fault_outranks_a_gap(dumped):
    model = parsed("(float[4] x) => (float[4] y, float[4] z) { y = Neg(x) z = Exp(y) }")
    assert dumped(model, {"x": normal(4)}, y=normal(4)).verdict == "mismatch"


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("h = Log(x) y = Abs(h)", "born at h"),
        ("h = Div(x, zero) y = Abs(h)", "NaN or inf"),
        ("p = Greater(x, zero) y = Compress(x, p)", "empty in both lanes"),
    ],
)
def test_outputs_with_nothing_in_them_are_inconclusive(body, words):
    model = parsed(f"(float[4] x) => (float[] y) {{ {body} }}", zero=np.float32(0))
    report = onnxscope.compare(model, {"x": -np.ones(4, np.float32)}, b="gpu")
    assert report.verdict == "inconclusive" and words in report.headline


def test_a_lane_that_left_the_work_to_the_cpu_is_inconclusive():
    model = parsed("(float[4,4] x) => (float[4,4] y) { y = MatMul(x, x) }")
    report = onnxscope.compare(model, {"x": normal(4, 4)}, b="ort:Azure")
    assert report.verdict == "inconclusive" and report.coverage.nodes_checked == 0


def test_a_twin_that_lacks_an_input_or_cannot_load_is_no_match():
    model = parsed("(float[4] x, float[4] shift) => (float[4] y) { y = Add(x, shift) }")
    feeds = {"x": normal(4), "shift": np.zeros(4, np.float32)}
    twin = parsed("(float[4] x) => (float[4] y) { y = Identity(x) }")
    report = onnxscope.compare(model, feeds, model_b=twin, b="cpu")
    assert report.verdict == "inconclusive" and "lacks the input shift" in report.headline

    model, twin = (parsed(f"(int32[4] n) => ({to}[4] y) {{ y = Cast<to=1>(n) }}") for to in ("float", "float16"))
    report = onnxscope.compare(model, {"n": np.int32([1, 2, 3, 4])}, model_b=twin, b="cpu")
    assert report.verdict == "inconclusive" and "refuses to load model B" in report.headline


@pytest.mark.parametrize(
    ("mine", "theirs"),
    [(np.int32([1, 2]), [1.5, 2.0]), (np.uint8([4, 5]), [260, 5]), (np.bool_([1, 0]), [0.25, 0.0])],
)
def test_a_dump_is_never_cast_with_loss(mine, theirs, dumped):
    name = {"i": "int32", "u": "uint8", "b": "bool"}[mine.dtype.kind]
    model = parsed(f"({name}[2] x) => ({name}[2] y) {{ y = Identity(x) }}")
    assert dumped(model, {"x": mine}, y=np.array(theirs)).verdict == "mismatch"
    assert dumped(model, {"x": mine}, y=mine.astype(np.float64)).verdict == "match"


@pytest.mark.parametrize("lane", ["cpu", "ort-fused:CPU"])
def test_a_twin_must_give_each_output_and_read_each_input(lane):
    def verdict(head, body):
        twin = parsed(f"(float[4] x, float[4] m) => ({head}) {{ {body} y = Neg(h) }}")
        return onnxscope.compare(model, {"x": normal(4), "m": np.ones(4, np.float32)}, model_b=twin, b=lane).verdict

    model = parsed("(float[4] x, float[4] m) => (float[4] y, float[4] h) { h = Mul(x, m) y = Neg(h) }")
    assert verdict("float[4] y, float[4] h", "h = Mul(x, m)") == "match"
    assert verdict("float[4] y", "h = Mul(x, m)") == "inconclusive"
    assert verdict("float[4] y, float[4] h", "h = Identity(x)") == "inconclusive"


def test_a_twins_integers_do_not_wrap():
    model = parsed("(int64[2] x) => (uint8[2] y) { y = Cast<to=2>(x) }")
    twin = parsed("(int64[2] x) => (int64[2] y) { y = Identity(x) }")
    assert onnxscope.compare(model, {"x": np.array([1, 300])}, model_b=twin, b="cpu").verdict == "mismatch"


def test_a_random_node_does_not_hide_its_body_from_the_whole_run():
    text = """(float[8] x, bool c) => (float[8] y) { y = If(c) <
        then_branch = t () => (float[8] o) { p = Tanh(x) q = Exp(p) o = Neg(q) },
        else_branch = e () => (float[8] r) { r = RandomNormalLike(x) }> }"""
    reports = [
        onnxscope.compare(parsed(text), {"x": normal(8), "c": c}, b=engine(pair="Tanh+Exp")) for c in np.bool_([1, 0])
    ]
    assert (reports[0].blame, reports[1].verdict) == (["p", "q"], "inconclusive")


def test_a_runtime_must_be_right_on_its_second_run_too():
    report = onnxscope.compare(negation(), {"x": normal(8)}, b=engine("py-fused", later=2))
    assert report.verdict == "mismatch" and "its second run differs" in report.headline


def test_an_output_that_is_a_weight_is_compared(dumped):
    model = parsed("(float[4] x) => (float[4] y, float[4] anchors) { y = Neg(x) }", anchors=normal(4))
    report = dumped(model, {"x": normal(4)}, y=-normal(4), anchors=2 * normal(4))
    assert report.verdict == "mismatch" and "anchors" in report.headline
    twin = parsed("(float[4] x) => (float[4] y, float[4] anchors) { y = Neg(x) }", anchors=2 * normal(4))
    assert onnxscope.compare(model, model_b=twin, b="cpu").verdict == "mismatch"


@pytest.mark.parametrize("suffix", [".textproto", ".onnxtxt", ".json"])
def test_a_model_in_a_text_form_opens(suffix, tmp_path):
    model = parsed("(float[4] x) => (float[4] y) { y = Mul(x, w) }", w=np.float32([1, 2, 3, 4]))
    model.graph.initializer[0].CopyFrom(onnx.helper.make_tensor("w", 1, [4], [1, 2, 3, 4]))
    onnx.save(model, tmp_path / f"m{suffix}")
    (expected,) = on_onnxruntime(model, {"x": normal(4)})
    np.testing.assert_array_equal(onnxscope.run(tmp_path / f"m{suffix}", {"x": normal(4)}, on="cpu")["y"], expected)


# Meanings


def test_a_changed_top_1_is_told_even_within_tolerance(dumped):
    scores = np.float32([[1, 2, 3, 4, 5, 8, 8.0001]])
    report = dumped(negation("logits"), {"x": -scores}, logits=scores[:, [0, 1, 2, 3, 4, 6, 5]])
    assert "Top-1 changes from class 6 to 5" in report.headline and "harmless" not in report.headline


BOXES = np.float32([[0, 0, 10, 10], [20, 20, 30, 30], [50, 50, 70, 70]])
MASK = np.float32(np.arange(64).reshape(1, 1, 8, 8) < 32)


@pytest.mark.parametrize(
    ("name", "mine", "theirs", "words"),
    [
        ("embedding", np.eye(8)[:1], np.eye(8)[:1] + np.eye(8)[1:2], "cosine with A's is 0.707106"),
        ("y", normal(5, 3), normal(5, 3)[[1, 0, 2, 3, 4]], "same rows in another order: 2 of 5"),
        ("boxes", BOXES, BOXES[:2], "Of A's 3 detections, B has lost 1; it has gained 0"),
        ("mask", MASK, MASK * (np.arange(8) < 4), "overlap by 50%"),
    ],
)
def test_what_an_error_means(name, mine, theirs, words, dumped):
    assert words in dumped(negation(name), {"x": -np.float32(mine)}, **{name: np.float32(theirs)}).meanings[name]


def test_an_omitted_input_does_not_bring_nodes_with_omitted_outputs_near_the_outputs():
    nodes = [node("Dropout", ["x"], ["t0", ""]), *(node("Tanh", [f"t{i}"], [f"t{i + 1}"]) for i in range(20))]
    nodes.append(node("Clip", ["t20", "", "top"], ["y"]))
    graph = load(model_of(nodes, {"x": normal(3)}, ["y"], {"top": np.float32(1)})).graph
    assert near_outputs(graph) == set(graph.nodes[-9:])
