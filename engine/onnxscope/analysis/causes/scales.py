"""A second model's scales make no sense: one is not finite, or a tensor is written with one and read with another."""

from dataclasses import replace

import numpy as np

from onnxscope import text
from onnxscope.analysis.causes import structure
from onnxscope.analysis.causes.case import Case, Words
from onnxscope.lanes.twin.grids import Use, misread, readings
from onnxscope.model import Node


def explain(case: Case) -> Words | None:
    if not case.twin:
        return None
    twin, stretch = case.twin
    for name in (*(each.name for each in stretch.inputs), *stretch.producers):
        if (pair := misread(stretch, name)) and any(
            structure.cures(case, use.node, _like(use, other)) for use, other in (pair, pair[::-1])
        ):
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
                    "Calibration has met a NaN or an inf there, or a mask near the largest float. "
                    "Keep the nodes that write and read it in float."
                )
                return Words(cause, remedy, "b")
    return None


def _like(use: Use, other: Use) -> Node:
    """The one's node, with the other's scale and zero point."""
    own = use.node.inputs
    inputs = (*own[: use.at], *(*other.node.inputs, "")[other.at : other.at + 2], *own[use.at + 2 :])
    return replace(use.node, inputs=inputs, reads=tuple(filter(None, inputs)))


def _grid(use: Use) -> str:
    scale, zero = (text.number(each.item()) for each in use.codec.parameters)
    return f"the scale {scale} and the zero point {zero}"
