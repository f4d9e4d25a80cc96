"""`python repair_nncf.py MODEL SAMPLES TOLERANCE OUT.onnx`: NNCF's side of repair.py, in an environment that has it."""

import os
import sys
from pathlib import Path

os.environ.update(NNCF_CI="1", OPENVINO_TELEMETRY_OPTOUT="1", ORT_DISABLE_TELEMETRY="1")

import nncf
import numpy as np
import onnx
import onnxruntime


def main(source: str, folder: str, tolerance: str, target: str) -> None:
    model = onnx.load(source)
    if model.opset_import[0].version < 13:  # or NNCF would have no scale for each channel
        model = onnx.version_converter.convert_version(model, 13)
    original = onnxruntime.InferenceSession(source)
    samples = [dict(np.load(path)) for path in sorted(Path(folder).glob("*.npz"))]
    pairs = [(feeds, original.run(None, feeds)[0]) for feeds in samples]

    def closeness(candidate: onnx.ModelProto, items: list) -> tuple[float, list[float]]:
        """One less the worst sample's error, which is what onnxscope holds to the tolerance."""
        session = onnxruntime.InferenceSession(candidate.SerializeToString())
        each = [1 - float(np.linalg.norm(session.run(None, x)[0] - y) / np.linalg.norm(y)) for x, y in items]
        return min(each), each

    data = nncf.Dataset(pairs, lambda pair: pair[0])
    kind = nncf.ModelType.TRANSFORMER if "input_ids" in samples[0] else None
    settings = {"max_drop": float(tolerance), "subset_size": len(pairs), "model_type": kind}
    onnx.save(nncf.quantize_with_accuracy_control(model, data, data, closeness, **settings), target)


if __name__ == "__main__":
    main(*sys.argv[1:])
