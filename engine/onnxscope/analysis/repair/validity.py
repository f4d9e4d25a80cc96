"""Whether a repaired model is valid ONNX."""

import onnx

from onnxscope.model import Model


def objections(source: Model, repaired: Model) -> tuple[str, tuple[str, ...]]:
    """A failure if the repair made it invalid, and a warning if its source was so already."""
    if not (invalid := _invalid(repaired)):
        return "", ()
    if _invalid(source):
        return "", (f"onnx.checker rejects this model, as it does {source.name}: {invalid}",)
    return f"onnx.checker rejects the converted model: {invalid}", ()


def _invalid(model: Model) -> str:
    try:
        onnx.checker.check_model(model.skeleton, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        return " ".join(str(error).split())[:200]
    return ""
