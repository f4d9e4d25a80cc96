"""Each cause, on a model that has it, and on the node where it lies."""

import numpy as np
import onnx
import pytest

import onnxscope
from onnxscope.analysis import blame
from onnxscope.analysis.half.convert import to_half
from onnxscope.analysis.half.fix import find_fix
from onnxscope.inputs import prepare
from onnxscope.model import load
from tests.support import faults
from tests.support.graphs import model_of
from tests.support.runtimes import parsed


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def in_half(model, feeds, form):
    if form == "lane":
        return onnxscope.compare(model, feeds, b="gpu-fp16")
    return onnxscope.compare(model, feeds, model_b=to_half(model), b="cpu")


def against(model, twin, **feeds):
    return onnxscope.compare(model, feeds, model_b=twin, b="cpu")


@pytest.mark.parametrize("rows", [4, 300])
def test_a_flushed_epsilon_in_one_row(rows):
    text = "(float[] x) => (float[] y) { n = ReduceL1(x, axes) safe = Add(n, eps) y = Div(x, safe) }"
    x = normal(rows, 8)
    x[1] = 0
    report = onnxscope.compare(parsed(text, axes=[1], eps=np.float32(1e-9)), {"x": x}, b="gpu-fp16")
    assert report.blame == ["safe"] and "1e-9 is flushed to zero" in report.headline


@pytest.mark.parametrize("form", ["lane", "twin"])
def test_positions_past_the_exact_range(form):
    text = "(int64[32] ids) => (float[32] y) { position = Cast<to=1>(ids) y = Sin(position) }"
    report = in_half(parsed(text), {"ids": np.arange(3000, 3032)}, form)
    assert report.blame == ["position"] and "only up to 2,048" in report.headline


@pytest.mark.parametrize("form", ["lane", "twin"])
def test_an_offset_that_swallows_coordinates(form):
    text = "(float[64] x) => (float[64] y) { moved = Add(x, offset) y = Sub(moved, offset) }"
    report = in_half(parsed(text, offset=np.float32(4096)), {"x": normal(64)}, form)
    assert report.blame == ["moved"] and "absorbs x" in report.headline


@pytest.mark.parametrize("lanes", [("ort:CPU", "gpu", "a"), ("gpu", "ort:CPU", "b")])
def test_float64_says_which_lane_is_wrong(lanes):
    """onnxruntime's kernel overflows inside."""
    model = parsed("(float[1,3] x) => (float[1,3] y) { y = LpNormalization(x) }")
    report = onnxscope.compare(model, {"x": np.float32([[1e25, 2e25, 2e25]])}, a=lanes[0], b=lanes[1])
    assert [finding.wrong for finding in report.findings] == [lanes[2]]
    assert "ort:CPU" in report.findings[0].remedy


@pytest.mark.parametrize(
    ("body", "x", "y", "words"),
    [
        ("ArgMax(x)", [1, 7, 7, 2], np.int64([2]), "exact tie"),
        ("Abs(x)", [1, 2, 3, 4], np.float32([4, 3, 2, 1]), "another order"),
        ("Abs(x)", [1, 2, 30, 40], np.float32([1, 2, 6, 6]), "saturates at 6"),
    ],
)
def test_causes_in_a_dump(body, x, y, words, tmp_path):
    model = parsed(f"(float[4] x) => ({'int64' if y.dtype.kind == 'i' else 'float'}[] y) {{ y = {body} }}")
    np.savez(tmp_path / "dump.npz", y=y)
    report = onnxscope.compare(model, {"x": np.float32(x)}, b=f"file:{tmp_path / 'dump.npz'}")
    assert report.blame == ["y"] and words in report.headline


@pytest.mark.parametrize(
    ("body", "w", "words"),
    [
        ("p = Mul(x, w) spare = Neg(p) y = Elu(spare)", 3, "extra node in model B, spare"),
        ("p = Mul(x, w) y = Elu<alpha=2.0>(p)", 3, "alpha=2 for"),
        ("y = Elu(x)", 3, "p (Mul), which model B lacks"),
        ("p = Mul(x, w) y = Elu(p)", 4, "w, which differs"),
    ],
)
def test_what_differs_in_a_twin_is_named(body, w, words):
    head = "(float[8] x) => (float[8] y)"
    model, twin = parsed(f"{head} {{ p = Mul(x, w) y = Elu(p) }}", w=np.float32(3)), f"{head} {{ {body} }}"
    assert words in against(model, parsed(twin, w=np.float32(w)), x=normal(8)).headline


@pytest.mark.parametrize(("harm", "words"), [("weights", "do the harm"), ("activations", "do most of the harm")])
def test_a_quantised_node_is_tried_with_its_weights_alone(harm, words):
    w, x, head = normal(64, 32), normal(16, 64, seed=1), "(float[16,64] x) => (float[16,32] y)"
    step_w, step_x = np.float32([0.9, 0.03] if harm == "weights" else [0.03, 0.9])
    body = "q = QuantizeLinear(x, sx, z) d = DequantizeLinear(q, sx, z) v = DequantizeLinear(codes, sw, z)"
    codes = np.round(w / step_w).clip(-128, 127).astype(np.int8)
    twin = parsed(f"{head} {{ {body} y = MatMul(d, v) }}", codes=codes, sx=step_x, sw=step_w, z=np.int8(0))
    assert f"{harm} {words}" in against(parsed(f"{head} {{ y = MatMul(x, w) }}", w=w), twin, x=x).headline


def test_a_scale_that_is_moved_between_layers_is_not_blamed():
    def network(gain, alpha):
        text = f"(float[8] x) => (float[8] y) {{ a = Mul(x, u) b = Mul(a, v) y = Elu<alpha={alpha}>(b) }}"
        return parsed(text, u=np.float32(gain), v=np.float32(1 / gain))

    assert against(network(1, 1.0), network(4, 2.0), x=normal(8)).blame == ["y"]


def test_wrong_values_of_a_top_k_are_no_tie(tmp_path):
    model = parsed("(int64[4] x) => (int64[2] y, int64[2] at) { y, at = TopK(x, k) }", k=[2])
    np.savez(tmp_path / "dump.npz", y=[70, 60], at=[3, 2])
    report = onnxscope.compare(model, {"x": np.array([1, 2, 80, 90])}, b=f"file:{tmp_path / 'dump.npz'}")
    assert report.blame == ["y"] and " tie" not in report.headline


@pytest.mark.parametrize("form", ["lane", "twin"])
def test_a_loop_that_never_ends_in_b_is_stopped(form):
    text = """(float x) => (float y) { y = Loop("", go, x)
        <body = b (int64 i, bool on, float t) => (bool more, float u) { u = Add(t, one) more = Less(u, end) }> }"""
    model = parsed(text, go=np.True_, one=np.float32(1), end=np.float32(2060))
    report = in_half(model, {"x": np.array(2040, np.float32)}, form)
    assert report.verdict == "mismatch" and any("20 iterations in lane A" in note for note in report.notes)


@pytest.mark.parametrize("kind", sorted(faults.KINDS))
def test_every_kind_of_planted_fault_is_blamed_exactly(kind):
    text = """(float[2,4,8,8] x) => (float[2,4,16,16] y) { conv = Conv<pads=[1,1,1,1]>(x, w, b) act = Relu(conv)
        norm = InstanceNormalization(act, gain, shift) up = Resize(norm, "", twice) soft = Softmax(up)
        big = Resize(conv, "", twice) y = Mul(soft, big) }"""
    weights = {"w": normal(4, 4, 3, 3) / 20, "b": normal(4) / 9, "gain": normal(4, seed=1), "shift": normal(4, seed=2)}
    model, feeds = parsed(text, twice=np.float32([1, 1, 2, 2]), **weights), {"x": normal(2, 4, 8, 8)}
    position, node = next((i, node) for i, node in enumerate(model.graph.node) if node.op_type in faults.KINDS[kind][0])
    twin = faults.planted(model, position, kind, faults.every_tensor(model, feeds)[node.name].shape, 1.0, 0)
    assert against(model, twin, **feeds).blame == [node.name]


def test_a_dumps_suspects_that_do_not_reach_the_outputs_are_cleared(tmp_path):
    """One draws noise that is switched off, and one has a second result that nothing reads."""
    text = """(float[8] x) => (float[8] y) { noise = RandomNormalLike(x) off = Mul(noise, zero) h = Add(x, off)
        guilty = Neg(h) kept, mask = Dropout(guilty) y = Abs(kept) }"""
    x, twice = normal(8), -2 * normal(8)
    tensors = {"noise": normal(8, seed=1), "off": 0 * x, "h": x, "guilty": twice, "kept": twice, "y": abs(twice)}
    np.savez(tmp_path / "dump.npz", mask=np.zeros(8, bool), **tensors)
    report = onnxscope.compare(parsed(text, zero=np.float32(0)), {"x": x}, b=f"file:{tmp_path / 'dump.npz'}")
    assert (report.blame, len(report.suspects)) == (["guilty"], 3)


def test_fix_fp16_mends_a_part_that_a_plain_cast_loses():
    text = """(float[1,64] x) => (float[2,64] y) {
        p = Mul(x, tiny) q = Mul(p, tiny) r = Sqrt(q) s = Neg(x) y = Concat<axis=0>(s, r) }"""
    model, feeds = load(parsed(text, tiny=np.float32(1e-4))), {"x": abs(normal(1, 64))}
    fix = find_fix(model, {"one": prepare(model, feeds)})
    assert fix.plain.part and fix.recipe.kept
    assert against(model.skeleton, fix.proto, **feeds).verdict == "match"


def test_many_suspects_take_a_bounded_number_of_trials(monkeypatch):
    def chain(factor):
        nodes = [onnx.helper.make_node("Mul", [f"t{i}", f"w{i}"], [f"t{i + 1}"], f"n{i}") for i in range(200)]
        return model_of(nodes, {"t0": normal(8)}, ["t200"], {f"w{i}": np.float32(factor) for i in range(200)})

    seen, effect = set(), blame.Trials.effect
    monkeypatch.setattr(blame.Trials, "effect", lambda self, nodes: seen.add(frozenset(nodes)) or effect(self, nodes))
    assert len(against(chain(1), chain(1.01), t0=normal(8)).blame) == 200
    assert len(seen) < 130


@pytest.mark.parametrize("large", [-1e9, -5000, 1e9])
@pytest.mark.parametrize(("factor", "saturates"), [(0.75, False), (1, True)])
def test_a_large_value_that_shrinks_with_the_rest_is_no_saturation(factor, saturates, large, tmp_path):
    x = np.float32([1, 2, 3, 5, large, large])
    np.savez(tmp_path / "dump.npz", y=x * np.where(x == large, 0.75, factor).astype(np.float32))
    model = parsed("(float[6] x) => (float[6] y) { y = Floor(x) }")
    (finding,) = onnxscope.compare(model, {"x": x}, b=f"file:{tmp_path / 'dump.npz'}").findings
    assert ("saturates" in finding.cause) == saturates
