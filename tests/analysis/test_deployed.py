"""Faults of a runtime that show only in the whole model, and crashes. The engine is tests/support/engine.py."""

import json
import sys

import numpy as np
import onnx
import pytest

import onnxscope
from onnxscope_app.cli import main
from tests.support.runtimes import engine, parsed

X = {"x": np.linspace(-1, 1, 8, dtype="f4")}
BOTH = pytest.mark.parametrize("kind", ["py", "py-fused"])


def chain(length, at, source="x", prefix="t"):
    """The only Erf is node `at`, and the only Softsign follows it. Some nodes also read an early tensor."""
    lines, last = [], source
    for i in range(length):
        op = "Erf" if i == at else "Softsign" if i == at + 1 else "Add" if i % 7 == 6 else "Neg"
        lines.append(f"{prefix}{i} = {op}({last}{f', {source}' * (op == 'Add')})")
        last = f"{prefix}{i}"
    return " ".join(lines), last


def straight(length=12, at=4):
    body, last = chain(length, at)
    return parsed(f"(float[8] x) => (float[8] {last}) {{ {body} }}")


def runs(log, kind):
    """A lane that goes node by node runs single nodes besides."""
    return sum(kind == "py-fused" or line.split()[1] != "1" for line in log.read_text().splitlines())


@BOTH
@pytest.mark.parametrize("at", [0, 131, 498])
def test_two_adjacent_nodes_of_500_are_blamed_alone_in_at_most_60_runs(tmp_path, kind, at):
    report = onnxscope.compare(straight(500, at), X, b=engine(kind, pair="Erf+Softsign", log=tmp_path / "log"))
    assert (report.verdict, report.blame, report.confirmed) == ("mismatch", [f"t{at}", f"t{at + 1}"], True)
    assert runs(tmp_path / "log", kind) <= 60 and "wrong together" in report.headline
    assert report.findings[0].effect.error == pytest.approx(report.output_error.error, rel=1e-3)


@BOTH
@pytest.mark.parametrize("nested", [{}, {"nested": 1}])
def test_two_adjacent_nodes_inside_an_if(tmp_path, kind, nested):
    (before, a), (inner, b), (after, c) = chain(60, -2, "x", "p"), chain(200, 77, "p59"), chain(60, -2, "branch", "q")
    bodies = (
        f"then_branch = t () => (float[8] {b}) {{ {inner} }}, else_branch = e () => (float[8] no) {{ no = Neg({a}) }}"
    )
    model = parsed(f"(float[8] x, bool c) => (float[8] {c}) {{ {before} branch = If<{bodies}>(c) {after} }}")
    lane = engine(kind, pair="Erf+Softsign", log=tmp_path / "log", **nested)
    assert onnxscope.compare(model, {**X, "c": np.array(True)}, b=lane).blame == ["t77", "t78"]
    assert runs(tmp_path / "log", kind) <= 60


@BOTH
def test_two_adjacent_nodes_inside_a_loop(kind):
    inner, last = chain(9, 2, "state")
    body = f"b (int64 i, bool go, float[8] state) => (bool on, float[8] {last}) {{ on = Identity(go) {inner} }}"
    model = parsed(f'(float[8] x) => (float[8] y) {{ y = Loop<body = {body}>(n, "", x) }}', n=np.int64(4))
    assert onnxscope.compare(model, X, b=engine(kind, pair="Erf+Softsign")).blame == ["t2", "t3"]


@BOTH
def test_each_of_two_faults_is_found_and_one_that_does_no_harm_is_not(kind):
    pairs = " ".join(f"e{i} = Erf(x) s{i} = Softsign(e{i})" for i in range(3))
    text = f"(float[8] x) => (float[8] y, float[8] z) {{ {pairs} dead = Mul(s0, zero) y = Add(s1, dead) z = Neg(s2) }}"
    report = onnxscope.compare(parsed(text, zero=np.float32(0)), X, b=engine(kind, pair="Erf+Softsign"))
    assert sorted(report.blame) == ["e1", "e2", "s1", "s2"]


@pytest.mark.parametrize("seed", range(4))
def test_a_pair_in_a_random_graph_is_blamed_alone(seed):
    random, names, lines = np.random.default_rng(seed), ["x"], []
    for i in range(60):
        a, b = names[-1], names[random.integers(len(names))]
        lines.append(
            f"n{i} = Mean({a}, {b})" if i != 30 else f"e = Erf({b}) side = Abs({a}) s = Softsign(e) n{i} = Sub(side, s)"
        )
        names.append(f"n{i}")
    model = parsed(f"(float[8] x) => (float[8] y) {{ {' '.join(lines)} y = Add(n59, n30) }}")
    assert onnxscope.compare(model, X, b=engine(pair="Erf+Softsign")).blame == ["e", "s"]


@BOTH
def test_a_healthy_engine_matches_and_a_wrong_node_is_blamed_alone(kind):
    report = onnxscope.compare(straight(), X, b=engine(kind))
    assert (report.verdict, report.suspects, report.fallbacks) == ("match", [], [])
    report = onnxscope.compare(straight(), X, b=engine(kind, wrong="Erf"))
    assert (report.blame, report.confirmed) == (["t4"], True)


def test_lane_a_is_run_whole_too():
    report = onnxscope.compare(straight(), X, a=engine(pair="Erf+Softsign"), b="cpu")
    assert (report.verdict, report.blame) == ("mismatch", ["t4", "t5"])


def test_a_second_model_is_run_whole_too():
    assert onnxscope.compare(straight(), X, b=engine(pair="Erf+Softsign"), model_b=straight()).blame == ["t4", "t5"]


def test_random_nodes_do_not_make_the_whole_run_differ():
    model = parsed("(float[8] x) => (float[8] y) { r = RandomNormalLike(x) e = Erf(r) y = Softsign(e) }")
    assert onnxscope.compare(model, X, b=engine()).verdict == "match"
    assert onnxscope.compare(model, X, b=engine(pair="Erf+Softsign")).blame == ["e", "y"]


@BOTH
def test_rounding_that_the_model_amplifies_accuses_no_node(kind):
    model = parsed("(float[8] x) => (float[8] y) { e = Exp(x) m = Mul(e, one) y = Floor(m) }", one=np.float32(1))
    report = onnxscope.compare(model, {"x": np.zeros(8, "f4")}, b=engine(kind, pair="Exp+Mul", factor=1 - 1e-7))
    assert (report.verdict, report.blame, report.amplified.nodes[0].name) == ("mismatch", [], "y")


@BOTH
@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"abort": "Erf"}, "aborts (SIGABRT), saying “assertion failed: tile fits”"),
        ({"segv": "Erf"}, "crashes (access violation)" if sys.platform == "win32" else "crashes (SIGSEGV)"),
        ({"hang": "Erf", "timeout": 1}, "no answer within timeout=1 seconds"),
        ({"refuse": "Erf"}, "no kernel for Erf"),
    ],
)
def test_a_crash_a_hang_or_a_refusal_is_blamed_on_its_node(kind, options, words):
    with onnxscope.Debugger(straight(6, 2), X, b=engine(kind, **options)) as debugger:
        report = debugger.report()
        assert (report.verdict, report.blame) == ("mismatch", ["t2"]) and words in report.headline
        assert debugger.tensor("t1", "a").shape == (8,) and report.findings[0].case.nodes[0].name == "t2"


@pytest.mark.parametrize("fault", ["abort", "refuse"])
def test_a_failure_to_optimise_is_narrowed_down(fault):
    assert onnxscope.compare(straight(), X, b=engine(**{fault: "Erf+Softsign"})).blame == ["t4", "t5"]


def test_an_operator_that_always_crashes_is_given_up_on(tmp_path):
    lines = " ".join(f"t{i + 1} = Add(t{i}, w{i})" for i in range(20))
    model = parsed(f"(float[8] t0) => (float[8] t20) {{ {lines} }}", **{f"w{i}": np.float32(i) for i in range(20)})
    report = onnxscope.compare(model, b=engine(abort="Add", log=tmp_path / "log"))
    assert report.blame == ["t1", "t2", "t3"] and len((tmp_path / "log").read_text().splitlines()) == 3


def test_a_model_that_is_too_new_accuses_no_node():
    model = straight()
    model.ir_version = 99
    report = onnxscope.compare(model, X, b="ort:CPU")
    assert (report.verdict, report.blame) == ("mismatch", []) and "whatever its nodes" in report.headline


@pytest.mark.parametrize("options", [{"pair": "Erf+Softsign"}, {"abort": "Erf"}])
def test_extract_writes_a_case_that_shows_the_fault(tmp_path, monkeypatch, capsys, options):
    def status(*words):
        with pytest.raises(SystemExit) as end:
            main([*words, "-b", engine(**options)])
        return end.value.code

    monkeypatch.chdir(tmp_path)
    onnx.save(straight(), "model.onnx")
    assert status("compare", "model.onnx", "--json", "whole.json", "--html", "a.html", "--record", "a.onnxscope") == 1
    assert "extract -o FOLDER" in capsys.readouterr().out and status("compare", "a.onnxscope") == 1
    assert status("extract", "model.onnx", "-o", "case") == 0
    onnx.checker.check_model("case/model.onnx", full_check=True)
    assert status("compare", "case/model.onnx", "--inputs", "case/test_data_set_0", "--json", "case.json") == 1
    whole, case = (json.loads((tmp_path / f"{name}.json").read_text()) for name in ("whole", "case"))
    assert whole["blame"] == case["blame"] == [node["name"] for node in case["nodes"]]


def test_run_stops_at_a_crash():
    with pytest.raises(onnxscope.DeviceError, match=r"On t4 \(Erf\), py:.* aborts"):
        onnxscope.run(straight(), X, on=engine(abort="Erf"))


def test_a_dropped_tensor_of_a_runtime_comes_back_with_the_same_bits():
    with onnxscope.Debugger(straight(), X, b=engine(noise=1e-6), memory=0) as debugger:
        seen = {step.name: debugger.tensor(step.name) for step in (debugger.step() for _ in range(12))}
        assert debugger._stepper.history.nbytes < 4 * X["x"].nbytes
        for name, value in seen.items():
            assert debugger.tensor(name).tobytes() == value.tobytes()
