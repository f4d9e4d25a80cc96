"""What can be said about a model's weights and its NaNs, whatever the verdict."""

import numpy as np

from onnxscope import text
from onnxscope.analysis import operands
from onnxscope.backends.cpu import pairs
from onnxscope.debugger import LaneName, Stepper, StepRecord
from onnxscope.tensors import Array, Precision, is_float, to_host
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
    runs = ((step, lane) for step in stepper.records for lane in (step.a, step.b) if lane and lane.execution.reason)
    steps = (step for step, lane in runs if pairs.REASON in lane.execution.reason)
    if not (names := dict.fromkeys(step.node.name for step in steps)):
        return []
    return [
        f"This processor lacks VNNI, so onnxruntime saturates the 8-bit products of {text.some(names)}. "
        f"The cpu lane computes them exactly, and an ort lane shows the harm. {pairs.REMEDY}"
    ]


def birth(stepper: Stepper, record: StepRecord, lane: LaneName) -> str:
    """A sentence on a step at which a NaN first appears."""
    task = stepper.tasks(record.index)[lane]
    inputs = [to_host(stepper.history.value(slot)) for slot in task.inputs[: len(task.node.inputs)]]
    for slot in filter(None, task.outputs):
        statistics = stepper.measurer.summary(slot).statistics
        if statistics and statistics.nans:
            result = to_host(stepper.history.value(slot))
            index = operands.locate(result, int(np.isnan(result).argmax()))
            if computed := operands.formula(record.node, inputs, result, index):
                return f"The NaN is born at {record.node.name}, from {computed}."
    return f"The NaN is born at {record.node.name}."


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
