"""What a second model has added, removed, fused or changed."""

import copy
from contextlib import closing

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper
from onnxruntime import quantization

from onnxscope.analysis.half.convert import to_half
from onnxscope.lanes.twin.changes import changes
from tests.support import faults
from tests.support.graphs import model_of, typed
from tests.support.tracing import finished
from tests.support.twins import renamed

RANDOM = np.random.default_rng(0)
FEEDS = {"x": RANDOM.normal(size=(1, 3, 8, 8)).astype(np.float32)}
MODEL = typed(
    model_of(
        [
            helper.make_node("Conv", ["x", "w"], ["c"], "conv"),
            helper.make_node("BatchNormalization", ["c", "gain", "bias", "mean", "variance"], ["n"], "norm"),
            helper.make_node("Tanh", ["n"], ["t"], "tanh"),
            helper.make_node("Relu", ["t"], ["r"], "relu"),
            helper.make_node("MatMul", ["r", "v"], ["m"], "mix"),
            helper.make_node("Softmax", ["m"], ["y"], "softmax"),
        ],
        FEEDS,
        ["y"],
        {
            **{name: RANDOM.uniform(0.5, 2, 4).astype(np.float32) for name in ("gain", "bias", "mean", "variance")},
            "w": RANDOM.normal(size=(4, 3, 3, 3)).astype(np.float32),
            "v": RANDOM.normal(size=(6, 6)).astype(np.float32),
        },
    ),
    FEEDS,
)


def marks(twin):
    with closing(finished(MODEL, FEEDS, b="cpu", twin=twin)) as stepper:
        found = changes(stepper.lanes["b"].backend)
    assert len(found) == len(MODEL.graph.node)
    return {node.name: f"{change.mark}: {change.words}" for node, change in found.items() if change.mark != "same"}


def test_other_names_and_a_default_written_out_are_no_change():
    twin = renamed(MODEL)
    twin.graph.node[-1].attribute.append(helper.make_attribute("axis", -1))
    assert marks(twin) == {}


@pytest.mark.parametrize(
    ("position", "kind", "said"),
    [
        (5, "wrong axis", {"softmax": "changed: In model B it has axis=-2 for -1."}),
        (4, "wrong weight", {"mix": "changed: In model B it has other values in v."}),
        (3, "wrong activation", {"relu": "changed: Model B runs LeakyRelu in its place."}),
        (2, "wrong scale", {"tanh": "added: Model B adds Mul beside it."}),
    ],
)
def test_one_difference_marks_one_node(position, kind, said):
    assert marks(faults.planted(MODEL, position, kind, [1, 4, 6, 6], 1, 0)) == said


def test_a_node_that_is_left_out_is_removed():
    twin = copy.deepcopy(MODEL)
    del twin.graph.node[3]
    twin.graph.node[3].input[0] = "t"
    assert marks(twin) == {"relu": "removed: Model B goes without it."}


def test_a_folded_normalisation_is_fused_with_its_convolution(tmp_path):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(tmp_path / "b.onnx")
    onnxruntime.InferenceSession(MODEL.SerializeToString(), options)
    words = "fused: Model B runs Conv in place of Conv, BatchNormalization."
    assert marks(tmp_path / "b.onnx") == {"conv": words, "norm": words}


def test_conversions_are_told_at_their_nodes(tmp_path):
    half = marks(to_half(MODEL))
    assert half["mix"] == "changed: In model B it has v as float16." and half["softmax"].startswith("added")
    assert "tanh" not in half
    onnx.save(MODEL, tmp_path / "a.onnx")
    quantization.quantize_dynamic(tmp_path / "a.onnx", tmp_path / "b.onnx", op_types_to_quantize=["MatMul"])
    ((name, words),) = marks(tmp_path / "b.onnx").items()
    assert name == "mix" and words.startswith("changed") and "MatMulInteger" in words
