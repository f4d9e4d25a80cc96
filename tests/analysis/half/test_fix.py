import numpy as np
import onnx
import pytest
from onnx import TensorProto

import onnxscope
from onnxscope.analysis.half.fix import find_fix
from onnxscope.backends.cpu.backend import CpuBackend
from onnxscope.formats.models import write_fix
from onnxscope.inputs import prepare
from onnxscope.model import load
from onnxscope_resources import demo
from tests.support import real_models
from tests.support.control import body, node
from tests.support.graphs import model_of, on_onnxruntime, typed

RANDOM = np.random.default_rng(0)
X = RANDOM.uniform(1, 2, (4, 80)).astype(np.float32)
W = RANDOM.normal(0, 0.1, (80, 80)).astype(np.float32)


def fix_of(nodes, weights=None, samples=(X,), tolerance=None):
    """`nodes` turn x into t, which a dense layer follows."""
    model = model_of([*nodes, node("MatMul", ["t", "w"], ["y"], "dense")], {"x": X}, ["y"], {"w": W, **(weights or {})})
    loaded = load(typed(model, {"x": X}))
    return find_fix(loaded, {str(i): prepare(loaded, {"x": x}) for i, x in enumerate(samples)}, tolerance)


def kept(fix):
    assert not fix.failure and fix.error.within(fix.tolerance)
    return [n.name for n in fix.recipe.kept]


ROOT = [node("Mul", ["x", "x"], ["s"], "square"), node("Sqrt", ["s"], ["t"], "root")]


@pytest.mark.parametrize(
    ("source", "nodes", "constants"),
    [
        (lambda: (demo.build(), demo.inputs()), ["/norm1/Pow", "/norm1/variance/ReduceMean"], []),
        (real_models.minilm, [], ["/Constant_1_output_0"]),
        pytest.param(lambda: real_models.exported("distilgpt2"), [], [], marks=pytest.mark.full),
    ],
    ids=["demo", "minilm", "distilgpt2"],
)
def test_the_written_model_is_valid_close_and_nearly_all_float16(source, nodes, constants, tmp_path):
    (model, feeds), path = source(), tmp_path / "half.onnx"
    loaded = load(model)
    fix = write_fix(loaded, {"": prepare(loaded, feeds)}, path)
    assert (kept(fix), list(fix.recipe.clamped), fix.warnings) == (nodes, constants, ())
    onnx.checker.check_model(path, full_check=True)
    weights = onnx.load(path).graph.initializer
    half = sum(len(tensor.raw_data) for tensor in weights if tensor.data_type == TensorProto.FLOAT16)
    assert half >= 0.9 * sum(len(tensor.raw_data) for tensor in weights)
    expected = on_onnxruntime(model, feeds)[0]
    for backend in ("cpu", "gpu"):
        actual = next(iter(onnxscope.run(path, feeds, on=backend).values()))
        assert actual.dtype == np.float32 and np.linalg.norm(actual - expected) < 0.01 * np.linalg.norm(expected)


def test_an_overflow_in_any_one_sample_is_fixed():
    assert kept(fix_of(ROOT)) == []
    fix = fix_of(ROOT, samples=[X, 300 * X, X / 2])
    assert kept(fix) == ["square", "root"] and fix.plain.nonfinite and len(fix.errors) == 3


def test_an_underflow_is_fixed():
    assert kept(fix_of(ROOT, samples=[X / 10_000])) == ["square", "root"]


@pytest.mark.parametrize("seed", range(5))
def test_a_cancellation_hidden_in_a_chain_keeps_only_its_two_nodes(seed):
    at = np.random.default_rng(seed).integers(20)
    ops = [("Neg", [])] * at + [("Add", ["big"]), ("Sub", ["big"])] + [("Neg", [])] * (20 - at)
    names = ["x", *(f"t{i}" for i in range(21)), "t"]
    nodes = [node(op, [names[i], *more], [names[i + 1]], f"n{i}") for i, (op, more) in enumerate(ops)]
    assert kept(fix_of(nodes, {"big": np.float32(3000)})) == [f"n{at}", f"n{at + 1}"]


def test_an_overflow_in_a_late_iteration_of_a_loop_is_fixed():
    steps = [
        node("Mul", ["state", "ten"], ["next"], "grow"),
        node("Identity", ["go"], ["again"]),
    ]
    loop = node("Loop", ["six", "yes", "x"], ["large"], body=body(steps, ["i", "go", "state"], ["again", "next"]))
    weights = {"ten": np.float32(10), "six": np.int64(6), "yes": np.bool_(True)}
    assert kept(fix_of([loop, node("Log", ["large"], ["t"], "log")], weights)) == ["grow", "log"]


def test_a_large_constant_whose_value_matters_is_not_clamped():
    nodes = [node("Mul", ["x", "huge"], ["s"], "up"), node("Log", ["s"], ["t"], "log")]
    fix = fix_of(nodes, {"huge": np.float32(1e20)})
    assert kept(fix) == ["up", "log"] and not fix.recipe.clamped


def test_random_nodes_draw_the_same_numbers_in_both_models():
    nodes = [node("Neg", ["x"], ["m"]), node("RandomNormalLike", ["m"], ["r"]), node("Add", ["m", "r"], ["t"])]
    assert kept(fix_of(nodes)) == []


def test_keeping_most_of_the_model_is_no_fix():
    assert "would stay in fp32" in fix_of(ROOT, tolerance=1e-6).failure


def test_the_verdict_comes_from_the_real_model_not_from_the_simulation(monkeypatch):
    run = CpuBackend.run

    def wrong_in_half(backend, step, inputs):
        outputs, execution = run(backend, step, inputs)
        return [2 * x if step.op == "MatMul" and x.dtype == np.float16 else x for x in outputs], execution

    monkeypatch.setattr(CpuBackend, "run", wrong_in_half)
    assert "is still off: 100%" in fix_of(ROOT).failure
