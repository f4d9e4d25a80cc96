import json
import subprocess
import sys

import numpy as np
import onnx
import pytest

import onnxscope
from onnxscope import text
from onnxscope.analysis.half.convert import to_half
from onnxscope_resources import demo
from tests.support import quantised
from tests.support.control import node
from tests.support.graphs import model_of, typed

X = np.float32([[1, 3, 2], [2, 1, 3]])


@pytest.fixture
def classifier(tmp_path):
    """Overflows float16 on the third of four samples, where it then picks the wrong class in one row."""
    nodes = [
        node("Mul", ["x", "x"], ["s"], "square"),
        node("Sqrt", ["s"], ["t"], "root"),
        node("Min", ["t", "top"], ["logits"], "limit"),
    ]
    model = typed(model_of(nodes, {"x": X}, ["logits"], {"top": np.float32(1000)}), {"x": X})
    onnx.save(model, tmp_path / "m.onnx")
    (tmp_path / "samples").mkdir()
    for number, x in enumerate([X, X / 3, np.float32([[300, 400, 1], [1, 2, 3]]), X * 7.7]):
        np.savez(tmp_path / f"samples/{number}.npz", x=x)
    return model


def test_compare_reports_the_spread_and_blames_on_the_worst_sample(cli, classifier, tmp_path):
    status, out, _ = cli("compare m.onnx -b gpu-fp16 --inputs samples --json r.json")
    assert status == 1 and "1 of 4 samples mismatch" in out and "Blame: square overflows" in out
    assert "agrees in 7 of 8 (87.5%)" in out and "the first of" not in out
    assert sum(len(line) // 100 + 1 for line in out.splitlines()) <= 24
    report = json.loads((tmp_path / "r.json").read_bytes())
    samples = report["samples"]
    assert (report["blame"], samples["worst"]) == (["square"], "2.npz")
    assert samples["top1"] == {"logits": {"agreeing": 7, "rows": 8}}
    assert [each["verdict"] for each in samples["each"]] == ["match", "match", "mismatch", "match"]
    assert samples["error"]["min"] == 0 and samples["error"]["max"] == pytest.approx(np.hypot(700, 600) / 500, 1e-3)


def test_all_samples_may_match_and_other_commands_take_the_first(cli, classifier):
    status, out, _ = cli("compare m.onnx --inputs samples")
    assert status == 0 and "All 4 samples match" in out and "agrees in 8 of 8" in out
    assert "0.npz, the first of 4" in cli("extract m.onnx --node root -o case --inputs samples")[1]


def test_a_sample_that_cannot_be_used_is_named(cli, classifier, tmp_path):
    np.savez(tmp_path / "samples/odd.npz", x=X[0])
    for command in ("compare m.onnx", "fix-fp16 m.onnx -o out.onnx"):
        status, _, err = cli(f"{command} --inputs samples")
        assert status == 2 and "odd.npz" in err and "shape" in err


@pytest.mark.parametrize(
    ("op", "name", "scores"),
    [("Softmax", "y", True), ("Gemm", "y", True), ("Gemm", "embedding", False), ("Neg", "y", False)],
)
def test_top1_is_reported_only_for_class_scores(cli, classifier, tmp_path, op, name, scores):
    last = node(op, ["x", "w"] if op == "Gemm" else ["x"], [name])
    onnx.save(model_of([last], {"x": X}, [name], {"w": X.T}), tmp_path / "m.onnx")
    assert ("Top-1" in cli("compare m.onnx -b numpy --inputs samples")[1]) == scores


def test_fix_fp16_verifies_every_sample_and_prints_the_node_list(cli, classifier, tmp_path):
    status, out, _ = cli("fix-fp16 m.onnx -o out.onnx --inputs samples")
    assert status == 0 and "on all 4 samples" in out and "generated" not in out
    assert json.loads(out.partition("converter: ")[2]) == ["square", "root"]
    x = np.load(tmp_path / "samples/2.npz")["x"]
    np.testing.assert_allclose(onnxscope.run(tmp_path / "out.onnx", {"x": x}, on="cpu")["logits"], x)
    assert "only generated" in cli("fix-fp16 m.onnx -o out.onnx")[1]


def test_no_fix_exits_1_and_leaves_the_output_alone(cli, tmp_path):
    (tmp_path / "out.onnx").write_text("before")
    status, out, _ = cli("fix-fp16 demo -o out.onnx --tolerance 1e-7")
    assert status == 1 and out.startswith("no fix")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["before"]


def test_fix_fp16_needs_no_opengl(tmp_path):
    program = "import sys; sys.modules['moderngl'] = None; from onnxscope_app.cli import main; main()"
    subprocess.run([sys.executable, "-c", program, "fix-fp16", "demo", "-o", tmp_path / "out.onnx"], check=True)
    onnx.checker.check_model(tmp_path / "out.onnx")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fix-fp16 m.onnx -o m.onnx", "which this run reads"),
        ("fix-fp16 m.onnx -o link.onnx", "which this run reads"),
        ("fix-fp16 m.onnx -o other.onnx", "which this run reads"),
        ("fix-fp16 m.onnx -o nowhere/out.onnx", "no folder nowhere"),
        ("fix-fp16 m.onnx -o .", "is a folder"),
        ("fix-fp16 m.onnx -o out.onnx --tolerance nan", "tolerance"),
        ("fix-fp16 model.onnx -o out.onnx", "already"),
        ("extract m.onnx --node nothing -o case", "no node"),
        ("extract m.onnx --node #1 -o .", "already has a model.onnx"),
        ("extract m.onnx --node #1 -o m.onnx", "Cannot write"),
    ],
)
def test_bad_requests_change_nothing(cli, tmp_path, line, message):
    onnx.save(demo.build(), tmp_path / "m.onnx", save_as_external_data=True, location="other.onnx.data")
    onnx.save(to_half(demo.build()), tmp_path / "model.onnx")
    (tmp_path / "link.onnx").symlink_to("m.onnx")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    status, _, err = cli(line)
    assert status == 2 and message in err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_the_command_that_extract_prints_reproduces_the_overflow(cli):
    status, out, _ = cli("extract demo --node /norm1/Sub --to /norm1/Div -o case")
    assert status == 0 and "6 nodes" in out
    line = out.partition("To run it: onnxscope ")[2]
    assert cli(line)[0] == 0
    status, out, _ = cli(f"{line} -b gpu-fp16")
    assert status == 1 and f"Blame: {demo.FAULT} overflows" in out and "Generated" not in out


@pytest.fixture
def twins(tmp_path):
    model, samples = quantised.encoder()
    quantised.save(tmp_path, model, quantised.quantised(model, samples, "dynamic"), samples)
    return model, samples


def test_fix_quant_writes_what_it_reports_and_lists_the_nodes(cli, twins, tmp_path):
    status, out, _ = cli("fix-quant model.onnx twin.onnx -o out.onnx --inputs samples")
    model, samples = twins
    assert status == 0 and out.startswith("fixed") and "3 unseen samples" in out and "may do worse" not in out
    assert f"to {text.error(quantised.error(model, tmp_path / 'out.onnx', samples[2::3]))} (" in out
    assert "/narrow: " in out and "Outliers in channel 5" in out and "in integers" in out and "latency" in out
    assert "/narrow" in json.loads(out.partition("quantiser")[2].partition(": ")[2])
    assert cli("compare model.onnx out.onnx --inputs samples")[0] == 0
    assert "needs no change" in cli("fix-quant model.onnx out.onnx -o again.onnx --inputs samples")[1]


def test_fix_quant_warns_of_few_and_generated_samples_and_keeps_to_a_size(cli, twins, tmp_path):
    status, out, _ = cli("fix-quant model.onnx twin.onnx -o out.onnx --max-size 14kB")
    assert status == 0 and "only generated" in out and "others may do worse" in out
    assert (tmp_path / "twin.onnx").stat().st_size < (tmp_path / "out.onnx").stat().st_size <= 14 << 10


def test_no_quantised_fix_exits_1_with_the_best_and_writes_nothing(cli, twins, tmp_path):
    status, out, _ = cli("fix-quant model.onnx twin.onnx -o out.onnx --inputs samples --tolerance 1e-4")
    assert status == 1 and out.startswith("no fix: The best that was reached is 0.") and "Nothing was written" in out
    assert not (tmp_path / "out.onnx").exists()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("model.onnx twin.onnx -o twin.onnx", "which this run reads"),
        ("model.onnx twin.onnx -o model.onnx", "which this run reads"),
        ("twin.onnx model.onnx -o out.onnx", "original first"),
        ("model.onnx model.onnx -o out.onnx", "is not quantised"),
        ("model.onnx lost.onnx -o out.onnx", "Cannot open lost.onnx"),
        ("demo twin.onnx -o out.onnx", "model A's input"),
        ("model.onnx twin.onnx -o out.onnx --max-size 1kB", "cannot make it smaller"),
        ("model.onnx twin.onnx -o out.onnx --max-size big", "not a size"),
        ("model.onnx twin.onnx -o out.onnx --max-size 1MB --tolerance 0.1", "not both"),
        ("model.onnx twin.onnx -o out.onnx --tolerance -1", "from 0 up"),
    ],
)
def test_bad_requests_to_fix_quant_change_nothing(cli, twins, tmp_path, line, message):
    before = {path: path.read_bytes() for path in tmp_path.glob("*.onnx")}
    status, _, err = cli(f"fix-quant {line}")
    assert status == 2 and message in err
    assert {path: path.read_bytes() for path in tmp_path.glob("*.onnx")} == before
