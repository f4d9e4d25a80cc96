"""ONNX's node conformance cases, held to the list in conformance.toml.

They take seconds to generate, so they are a few large tests and not one each.
"""

import runpy
import tomllib
from pathlib import Path

import numpy as np
import onnx
import pytest

import onnxscope
from onnxscope.backends.gpu import coverage
from tests.support.conformance import cases, data_of, outcome
from tests.support.graphs import assert_same, on_onnxruntime, on_reference

ROOT = Path(__file__).parents[2]
LIST = tomllib.loads(Path(__file__).with_name("conformance.toml").read_text(encoding="utf-8"))
REFUSED = {name for group in LIST["refused"] for name in group["cases"]}
DIFFERS = [group for group in LIST["differs"] if onnx.__version__.startswith(group.get("onnx", ""))]
GPU_PARTS = 4

as_listed = pytest.mark.skipif(
    not onnx.__version__.startswith(f"{LIST['onnx']}."), reason=f"the counts are those of onnx {LIST['onnx']}"
)


def allowed(name, on, strict):
    if strict and name in REFUSED:
        return {"refused"}
    for group in DIFFERS:
        if name in group["cases"] and on in group["on"]:
            return {"differs", "passes"} if group.get("marginal") else {"differs"}
    return {"passes"}


def assert_as_listed(names, on, strict):
    outcomes = {name: outcome(cases()[name], on, strict) for name in names}
    surprises = [
        f"{name} {verdict} {message}"
        for name, (verdict, message) in outcomes.items()
        if verdict not in allowed(name, on, strict)
    ]
    assert outcomes and not surprises, "\n".join([f"On {on}, with {strict=}, not as listed:", *surprises])


@pytest.mark.parametrize("part", range(GPU_PARTS))
def test_gpu(part):
    """Neighbours by name share their shaders."""
    names = np.array_split(sorted(cases()), GPU_PARTS)[part]
    assert_as_listed(names, "gpu", strict=True)
    assert_as_listed(names, "gpu", strict=False)


@pytest.mark.parametrize("on", ["cpu", "numpy"])
def test_cpu(on):
    assert_as_listed(cases(), on, strict=False)


@as_listed
def test_the_list_leaves_enough_passing():
    assert len(cases()) == LIST["total"]
    assert REFUSED.union(*(group["cases"] for group in DIFFERS)) <= cases().keys()
    for on, strict, floor in [("gpu", True, 1850), ("gpu", False, 2190), ("cpu", False, 2190)]:
        assert sum(allowed(name, on, strict) == {"passes"} for name in cases()) >= floor


@as_listed
def test_the_operator_table_is_current():
    script = runpy.run_path(str(ROOT / "scripts/operator-table"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["page"](), "run scripts/operator-table"
    assert sum(way is not coverage.Way.FALLBACK for way in coverage.standard().values()) >= 180


def differing(word):
    """The listed cases with this in their name: the case, its feeds, what it expects, and what a backend gives."""
    found = [
        (case, feeds, expected, *onnxscope.run(case.model, feeds, on=on).values())
        for group in DIFFERS
        for name in group["cases"]
        if word in name and (case := cases().get(name))
        for feeds, (expected,) in data_of(case)
        for on in group["on"]
    ]
    return found or pytest.skip(f"onnx {onnx.__version__} has no such case")


def test_bernoulli_draws_zeros_and_ones():
    """Their distribution is tested with the CPU backend."""
    for _, _, expected, y in differing("bernoulli"):
        assert (y.dtype, y.shape) == (expected.dtype, expected.shape) and np.isin(y, [0, 1]).all()


def test_expanded_log_softmax_rounds_to_zero_in_onnx_reference_too():
    for case, feeds, _, y in differing("logsoftmax"):
        assert_same(y, on_reference(case.model, feeds)[0], case.rtol, case.atol)


def test_the_dilated_average_is_onnxruntimes():
    for case, feeds, _, y in differing("averagepool"):
        model = onnx.helper.make_model(case.model.graph, opset_imports=case.model.opset_import, ir_version=10)
        assert_same(y, on_onnxruntime(model, feeds)[0])


def test_half_precision_attention_is_nearer_the_truth_than_the_case():
    for case, feeds, expected, y in differing("attention"):
        q, k, v = (x.astype(np.float64) for x in feeds.values())
        weights = np.tril(np.exp(q @ k.swapaxes(-1, -2) / np.sqrt(q.shape[-1])))
        truth = weights / weights.sum(-1, keepdims=True) @ v
        assert np.abs(y / truth - 1).max() <= np.abs(expected / truth - 1).max() < case.rtol


def test_the_inverse_dft_is_within_tolerance_of_the_truth_and_the_case_is_not():
    for case, feeds, expected, y in differing("dft"):
        signal = np.fft.ifft(feeds["x"] @ np.array([1, 1j]), axis=1)
        truth = np.stack([signal.real, signal.imag], -1)
        assert np.allclose(y, truth, case.rtol, case.atol) and not np.allclose(expected, truth, case.rtol, case.atol)


def test_onnxruntimes_gelu_is_off_by_one_rounding_of_its_tanh():
    for case, _, expected, y in differing("geglu"):
        assert_same(y, expected, case.rtol, atol=4 * np.finfo(np.float32).eps)
