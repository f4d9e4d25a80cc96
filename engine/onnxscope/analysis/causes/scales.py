"""A second model's scales make no sense: one is not finite, or a tensor is written with one and read with another."""

import numpy as np

from onnxscope import text
from onnxscope.analysis.causes.case import Case, Words
from onnxscope.lanes.twin.backend import TwinBackend
from onnxscope.lanes.twin.grids import Use, misread, readings


def explain(case: Case) -> Words | None:
    twin = case.stepper.lanes["b"].backend
    if not isinstance(twin, TwinBackend) or not (stretch := twin.stretch(case.node)):
        return None
    for name in (*(each.name for each in stretch.inputs), *stretch.producers):
        if pair := misread(stretch, name):
            written, read = pair
            cause = (
                f"differs in model B, where {written.node.name} writes {name} with {_grid(written)}, "
                f"but {read.node.name} reads it with {_grid(read)}."
            )
            return Words(cause, "Give both the same scale and zero point.", "b")
        for read in readings(twin.inner.model.graph, name):
            if read.codec.per_tensor and not np.isfinite(read.codec.parameters[0]).all():
                cause = f"is quantised in model B, where {name} has {_grid(read)}."
                remedy = (
                    "Calibration has met an inf there, or a mask near the largest float. "
                    "Keep the nodes that write and read it in float."
                )
                return Words(cause, remedy, "b")
    return None


def _grid(use: Use) -> str:
    scale, zero = (text.number(each.item()) for each in use.codec.parameters)
    return f"the scale {scale} and the zero point {zero}"
