"""What can be said about a model's weights, whatever the verdict."""

import numpy as np

from onnxscope import text
from onnxscope.backends.cpu import pairs
from onnxscope.debugger import Stepper
from onnxscope.tensors import Array, Precision, is_float
from onnxscope.tensors.dtypes import round_to_half
from onnxscope.tensors.statistics import as_builtin


def constant_warnings(stepper: Stepper) -> list[str]:
    """One sentence for each kind of trouble, naming the first few weights or constants that have it."""
    model, found = stepper.model, dict[str, list[str]]()
    for graph in (model.graph, *(body for node in model.nodes.values() for body in node.bodies.values())):
        for name, array in graph.constants.items():
            if is_float(array.dtype) and array.size and name in graph.consumers:
                half = stepper.precision is Precision.FP16 and name not in graph.sizing
                if trouble := _trouble(array, half):
                    kind, value = trouble
                    found.setdefault(kind, []).append(f"{name} ({text.number(value)})")
    return [f"{kind}: {text.some(names, 2)}." for kind, names in found.items()]


def saturation_warnings(stepper: Stepper) -> list[str]:
    """`cpu` is exact where onnxruntime saturates, so its match says too little about the model as shipped."""
    steps = (step for step in stepper.records for lane in step.lanes.values() if pairs.REASON in lane.execution.reason)
    if not (names := dict.fromkeys(step.node.name for step in steps)):
        return []
    return [
        f"This processor lacks VNNI, so onnxruntime saturates the 8-bit products of {text.some(names)}. "
        f"The cpu lane computes them exactly, and an ort lane shows the harm. {pairs.REMEDY}"
    ]


def _trouble(array: Array, half: bool) -> tuple[str, float] | None:
    numbers = as_builtin(array)
    extremes = np.array([numbers.min(), numbers.max()])
    largest = extremes[np.abs(extremes).argmax()]
    if not np.isfinite(largest):
        return "Constants that hold NaN or inf", float(largest)
    if half and array.dtype == np.float32:
        rounded = round_to_half(np.asarray(largest))
        if np.isinf(rounded):
            return "Constants too large for float16", float(largest)
        if largest and not rounded:
            return "Constants that float16 flushes to zero", float(largest)
    return None
