"""What the GPU cannot hold or has no kernel for still runs, and is never passed off as the GPU's work."""

import numpy as np
import pytest
from onnx import helper

import onnxscope
from onnxscope.backends.protocol import Placement
from tests.support.graphs import assert_same, model_of, on_onnxruntime, ramp

node = helper.make_node

# Each takes a to b.
DETOURS = {
    "sequence": [
        node("SplitToSequence", ["a"], ["rows"]),
        node("SequenceInsert", ["rows", "a"], ["more"]),
        node("ConcatFromSequence", ["more"], ["b"], axis=0),
    ],
    "optional": [node("Optional", ["a"], ["maybe"]), node("OptionalGetElement", ["maybe"], ["b"])],
    "string": [
        node("Cast", ["a"], ["words"], to=8),
        node("Transpose", ["words"], ["turned"]),
        node("Cast", ["turned"], ["b"], to=1),
    ],
    "ai.onnx.ml": [node("Scaler", ["a"], ["b"], domain="ai.onnx.ml", offset=[1.0], scale=[0.5])],
    "com.microsoft": [node("FusedMatMul", ["a", "a"], ["b"], domain="com.microsoft", transB=1)],
}


@pytest.mark.parametrize("detour", DETOURS)
def test_a_detour_between_two_gpu_nodes(detour):
    feeds = {"x": ramp(2, 3) - 2}
    model = model_of([node("Neg", ["x"], ["a"]), *DETOURS[detour], node("Abs", ["b"], ["y"])], feeds, ["y"])
    assert_same(onnxscope.run(model, feeds, on="gpu")["y"], on_onnxruntime(model, feeds)[0])

    report = onnxscope.compare(model, feeds)
    first, *between, last = (entry.steps[0].b.execution for entry in report.nodes)
    assert report.verdict == ("inconclusive" if detour == "com.microsoft" else "match"), "its one product fell back"
    assert first.placement is last.placement is Placement.GPU
    assert all(execution.placement is Placement.FALLBACK and execution.reason for execution in between)

    with pytest.raises(onnxscope.OnnxscopeError, match=f"{DETOURS[detour][0].op_type}.* would fall back"):
        onnxscope.run(model, feeds, on="gpu", strict=True)


def test_a_classifiers_labels_and_map_come_through():
    ml = {"domain": "ai.onnx.ml", "classlabels_strings": ["low", "high"]}
    nodes = [
        node("LinearClassifier", ["x"], ["label", "scores"], coefficients=[-1.0, 1.0], intercepts=[0.0, 0.0], **ml),
        node("Softmax", ["scores"], ["shares"]),
        node("ZipMap", ["shares"], ["named"], **ml),
    ]
    feeds = {"x": np.float32([[np.log(3) / 2]])}
    results = onnxscope.run(model_of(nodes, feeds, ["label", "named"]), feeds, on="gpu")
    assert results["label"].tolist() == ["high"]
    assert results["named"] == [pytest.approx({"low": 0.25, "high": 0.75})]
