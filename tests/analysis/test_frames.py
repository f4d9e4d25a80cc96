"""Decoders and streaming models over a series of frames, against plain onnxruntime loops."""

import numpy as np
import onnx
import onnxruntime
import pytest

import onnxscope
from tests.support import decoders
from tests.support.decoders import IDS, PROMPT, WORDS

LATE = 20 - len(IDS) + 1
"""The frame that is fed position 20."""


def spoiled():
    return decoders.spoil_rotation(decoders.decoder(), "layers.1/attention", 20)


def tokens(report, lane="a"):
    return [frame.ids[lane] for frame in report.frames]


def sound(frames=8):
    return np.random.default_rng(0).normal(0, 0.1, (frames, 1, 64)).astype(np.float32)


@pytest.fixture
def path(tmp_path):
    return decoders.save(decoders.decoder(), tmp_path)


@pytest.mark.parametrize("form", ["fp32", "fp16", "int4"])
def test_a_decoder_writes_onnxruntimes_greedy_tokens_with_no_fallback(tmp_path, form):
    model = decoders.decoder(np.float16 if form == "fp16" else np.float32)
    model = decoders.int4(model) if form == "int4" else model
    report = onnxscope.compare(decoders.save(model, tmp_path), prompt=PROMPT, frames=12)
    expected = decoders.greedy(model, IDS, 12)[0]
    assert (report.verdict, report.fallbacks, report.first_bad_frame) == ("match", [], None)
    assert tokens(report) == tokens(report, "b") == expected
    assert report.texts == dict.fromkeys("ab", " ".join(WORDS[id] for id in expected))


def test_a_fault_from_position_20_is_found_at_its_frame_and_node(path):
    report = onnxscope.compare(path, model_b=spoiled(), prompt=PROMPT, frames=32)
    assert (report.verdict, report.first_bad_frame, report.blame) == ("mismatch", LATE, ["layers.1/attention"])
    assert f"In frame {LATE}, output" in report.summary and f"(in frame {LATE})" in report.headline
    assert not any(frame.error for frame in report.frames[:LATE]) and len(report.frames) == 32


def test_both_lanes_get_as_tokens_and_each_writes_its_own_text(path):
    twin = decoders.int4(decoders.decoder())
    report = onnxscope.compare(path, model_b=twin, prompt=PROMPT, frames=10)
    mine, scores = decoders.greedy(path, IDS, 10)
    theirs = np.concatenate([decoders.greedy(twin, IDS + mine[:count], 1)[1] for count in range(10)])
    assert tokens(report) == mine and tokens(report, "b") == theirs.argmax(1).tolist() != mine
    p, q = (np.exp(x) / np.exp(x).sum(1, keepdims=True) for x in (scores.astype(float), theirs.astype(float)))
    np.testing.assert_allclose([frame.divergence for frame in report.frames], (p * np.log(p / q)).sum(1), rtol=1e-2)
    assert report.texts["b"] == " ".join(WORDS[id] for id in decoders.greedy(twin, IDS, 10)[0]) != report.texts["a"]
    assert "Top-1 changes first in frame" in report.meanings["logits"]


def test_a_merged_decoder_with_its_encoders_output_given(tmp_path):
    given = {"encoder_hidden_states": np.random.default_rng(0).normal(0, 0.2, (1, 3, 8)).astype(np.float32)}
    report = onnxscope.compare(decoders.save(decoders.merged(), tmp_path), given, b="cpu", prompt=PROMPT, frames=6)
    session, ids = onnxruntime.InferenceSession(decoders.merged().SerializeToString()), list(IDS)
    past = {each.name: np.zeros((1, 1, 0, 8), np.float32) for each in session.get_inputs() if "past" in each.name}
    own, other = past
    for frame in range(6):
        start = len(ids) - 1 if frame else 0
        fed = {"input_ids": np.int64([ids[start:]]), "position_ids": np.arange(start, len(ids))[None]}
        logits, past[own], kept = session.run(None, given | past | fed | {"use_cache_branch": np.array([frame > 0])})
        past[other] = past[other] if frame else kept
        ids.append(int(logits[0, -1].argmax()))
    assert report.verdict == "match" and tokens(report) == ids[-6:]


@pytest.mark.filterwarnings("ignore:Not every input")
def test_each_lane_carries_its_own_state_so_that_drift_builds_up():
    audio, arguments = abs(sound(1)).repeat(30, 0), {"frames": 30, "carry": {"stateN": "state"}}
    model, twin = decoders.streaming(decay=0.99), decoders.streaming(decay=0.9903)
    report = onnxscope.compare(model, {"audio": audio}, model_b=twin, **arguments)
    states, errors = [np.zeros((1, 8), np.float32)] * 2, []
    sessions = [onnxruntime.InferenceSession(each.SerializeToString()) for each in (model, twin)]
    for chunk in audio:
        fed = {"audio": chunk, "sr": np.array(16_000)}
        states = [each.run(["stateN"], fed | {"state": x})[0] for each, x in zip(sessions, states, strict=True)]
        errors.append(np.linalg.norm(states[1] - states[0]) / np.linalg.norm(states[0]))
    first = next(number for number, error in enumerate(errors) if error > 1e-3)
    assert report.first_bad_frame == first > 3 and report.blame == ["fade"]
    assert report.frames[-1].error == pytest.approx(errors[-1], rel=1e-2)
    assert f"It begins in frame 1, and the state carries it on to frame {first}." in report.headline


@pytest.mark.parametrize("memory", [0, "1GB"])
def test_stepping_breakpoints_and_edits_work_across_frames(path, memory):
    expected, scores = decoders.greedy(path, IDS, 20)
    with onnxscope.Debugger(path, model_b=spoiled(), prompt=PROMPT, frames=20, memory=memory) as debugger:
        debugger.break_on(suspect=True)
        assert (debugger.run().name, debugger.frame) == ("layers.1/attention", LATE)
        assert debugger.tensor("input_ids", "b").tolist() == [[expected[LATE - 1]]]
        while debugger.frame == LATE:
            debugger.step_back()
        assert debugger.tensor("input_ids", "b").tolist() == [[expected[LATE - 2]]]
        np.testing.assert_allclose(debugger.tensor("logits", "a")[0, -1], scores[LATE - 1], atol=1e-4)
        debugger.set_tensor("logits", np.eye(96, dtype=np.float32)[None, [7]], lane="a")
        report = debugger.report()
    assert tokens(report)[: LATE + 1] == [
        *expected[: LATE - 1],
        7,
        *decoders.greedy(path, [*IDS, *expected[: LATE - 1], 7], 1)[0],
    ]
    assert report.first_bad_frame == LATE - 1


ENGINE = """
import onnxruntime

class prepare:
    def __init__(self, model):
        self.session = onnxruntime.InferenceSession(model.SerializeToString())
        self.fuses = {"Min", "Add"} <= {node.op_type for node in model.graph.node}

    def run(self, inputs):
        results = self.session.run(None, {each.name: x for each, x in zip(self.session.get_inputs(), inputs)})
        return [x.clip(-5, 5) if self.fuses and x.shape[-1:] == (8,) else x for x in results]
"""


@pytest.mark.filterwarnings("ignore:Not every input")
@pytest.mark.parametrize("lane", ["py", "py-fused"])
def test_a_runtime_that_is_wrong_only_whole_and_only_later(tmp_path, lane):
    (engine := tmp_path / "engine.py").write_text(ENGINE)
    audio, arguments = sound(), {"b": f"{lane}:{engine}", "frames": 8, "carry": {"stateN": "state"}}
    assert onnxscope.compare(decoders.streaming(), {"audio": audio}, **arguments).verdict == "match"
    audio[5] *= 30
    report = onnxscope.compare(decoders.streaming(), {"audio": audio}, **arguments)
    assert (report.verdict, report.first_bad_frame, report.blame) == ("mismatch", 5, ["clip", "stateN"])


def test_a_dump_has_no_frames(path, tmp_path):
    np.savez(tmp_path / "dump.npz", logits=np.zeros(3))
    with pytest.raises(onnxscope.InputError, match="tensors of one run"):
        onnxscope.compare(path, b=f"file:{tmp_path / 'dump.npz'}", prompt=PROMPT, frames=2)


STREAM = {"x": np.random.default_rng(1).normal(0, 0.4, (5, 8)).astype(np.float32), "s": np.zeros(8, np.float32)}
CARRIED = {"frames": 5, "carry": {"t": "s"}}


def written(body, inputs="float[8] x, float[8] s", outputs="float[8] y, float[8] t", weights="float d = {0.9}"):
    model = onnx.parser.parse_model(
        f'<ir_version: 9, opset_import: ["": 18]> g ({inputs}) => ({outputs}) <{weights}> {{ {body} }}'
    )
    for node in model.graph.node:
        node.name = node.output[0]
    return model


def test_a_loop_is_held_to_its_length_in_the_same_frame():
    loop = "(int64 i, bool c, float[8] a) => (bool go, float[8] z) { go = Identity(c) z = Neg(a) }"
    body = f"m = Min(x, d) k = Squeeze(n) y = Loop(k, , m) <body = b {loop}>"
    model, twin = (written(body, "float[8] x, int64[1] n", "float[8] y", f"float d = {{{d}}}") for d in (99, 3))
    given = {"x": STREAM["x"] + np.float32([0, 0, 9, 0, 0])[:, None], "n": np.int64([[1], [300], [2], [1], [1]])}
    assert onnxscope.compare(model, given, b="cpu", frames=5).verdict == "match"
    report = onnxscope.compare(model, given, model_b=twin, frames=5)
    assert (report.first_bad_frame, report.blame) == (2, ["m"])


def test_a_runtime_gets_a_state_that_has_a_default():
    model = written("f = Mul(s, d) t = Add(f, x) y = Tanh(t)")
    model.graph.initializer.append(onnx.numpy_helper.from_array(STREAM["s"], "s"))
    assert onnxscope.compare(model, {"x": STREAM["x"]}, b="ort:CPU", **CARRIED).verdict == "match"


@pytest.mark.filterwarnings("ignore:Not every input")
def test_a_runtimes_fault_in_a_twin_is_narrowed_down_in_its_frame(tmp_path):
    (engine := tmp_path / "engine.py").write_text(ENGINE)
    audio, arguments = sound(), {"b": f"py:{engine}", "frames": 8, "carry": {"stateN": "state"}}
    audio[5] *= 30
    report = onnxscope.compare(decoders.streaming(), {"audio": audio}, model_b=decoders.streaming(), **arguments)
    assert (report.verdict, report.first_bad_frame, report.blame) == ("mismatch", 5, ["clip", "stateN"])


def test_an_output_has_the_tolerance_of_what_feeds_it_through_the_state():
    rounded = "u = Add(s, x) q = QuantizeLinear(u, step, zero) t = DequantizeLinear(q, step, zero)"
    twin = written(f"y = Mul(s, d) {rounded}", weights="float d = {0.9}, float step = {0.02}, int8 zero = {0}")
    assert onnxscope.compare(written("y = Mul(s, d) t = Add(s, x)"), STREAM, model_b=twin, **CARRIED).verdict == "match"


def test_nan_in_both_lanes_is_no_match_though_the_last_frame_has_none():
    given = {"x": abs(STREAM["x"]) * np.float32([1, -1, -1, -1, 1])[:, None]}
    report = onnxscope.compare(written("y = Log(x)", "float[8] x", "float[8] y"), given, b="cpu", frames=5)
    assert report.verdict == "inconclusive" and "in both lanes in frame 1." in report.headline


def test_an_input_that_a_twin_gives_out_again_is_that_of_each_frame():
    model = written("t = Add(s, x)", outputs="float[8] x, float[8] t")
    assert onnxscope.compare(model, STREAM, model_b=model, **CARRIED).verdict == "match"
    given = STREAM | {"x": STREAM["x"].copy()}
    given["x"][3] += 9
    twin = written("y = Min(x, d) t = Add(s, x)", weights="float d = {5}")
    assert onnxscope.compare(model, given, model_b=twin, **CARRIED).first_bad_frame == 3


def test_a_failure_of_lane_a_tells_its_frame_or_the_inputs_that_were_guessed():
    model = written("y = Gather(x, n)", "float[8] x, int64[1] n", "float[1] y")
    with pytest.raises(onnxscope.InputError, match=r"^In frame 2: y \(Gather\)"):
        onnxscope.compare(model, {"x": STREAM["x"], "n": np.int64([[6], [7], [8]])}, b="cpu", frames=3)
    with pytest.raises(onnxscope.InputError, match=r"\. It depends on inputs that were guessed: x: "):
        onnxscope.compare(written("y = Gemm(x, d)", "float[n] x", "float y", "float[2] d = {1, 2}"), b="cpu")


def test_a_twins_tensors_are_told_apart_though_the_state_starts_as_zeros():
    model = written("a = Neg(s) b = Neg(a) g = Add(a, x) h = Add(b, x) i = Sin(g) j = Sin(h) y = Mul(i, d) t = Exp(j)")
    twin = written("H = Add(s, x) G = Sub(x, s) J = Sin(H) I = Sin(G) y = Mul(I, d) t = Exp(J)")
    report = onnxscope.compare(model, STREAM, model_b=twin, **CARRIED)
    assert (report.verdict, report.suspects) == ("match", [])
