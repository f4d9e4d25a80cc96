"""Why a quantised node loses accuracy: mostly because a few channels of its input stretch the range."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from onnxscope import text
from onnxscope.model import Node
from onnxscope.tensors import Array, Difference, is_float
from onnxscope.tensors.difference import MASK_LEVEL

_OUTLYING = 8
"""A value is an outlier at this many times the 99th percentile, which costs the others three of their bits."""


def explain(node: Node, activations: Mapping[str, Any], local: Difference) -> tuple[str, str]:
    """The cause, less the node's name, and the remedy. `activations` are lane A's inputs to the node's stretch."""
    opening = f"is quantised, with a local error of {local}"
    sizes = {name: size for name, value in activations.items() if (size := _magnitudes(value)) is not None}
    usual = {name: float(np.quantile(size[size > 0], 0.99)) for name, size in sizes.items()}
    name = max(sizes, key=lambda name: sizes[name].max() / usual[name], default="")
    if not name or sizes[name].max() < _OUTLYING * usual[name]:
        return (
            f"{opening}, and no outlier in its inputs.",
            f"Keep {node.name} in float, or quantise its weights by channel.",
        )
    size = sizes[name]
    axis = 1 if "Conv" in node.op and size.ndim > 2 else size.ndim - 1
    peaks = np.moveaxis(size, axis, 0).reshape(size.shape[axis], -1).max(1)
    channels = [int(i) for i in np.argsort(-peaks) if peaks[i] >= _OUTLYING * usual[name]]
    listed = text.some((f"{i} ({text.number(float(peaks[i]))})" for i in channels), 4)
    cause = (
        f"{opening}: 99% of its input {name} is within ±{text.number(usual[name])}, but the range is stretched "
        f"{peaks.max() / usual[name]:,.0f} times by outliers in channel{'s' if channels[1:] else ''} {listed}."
    )
    return cause, f"Keep {node.name} in float, or move the outliers' scale into its weights."


def _magnitudes(value: Any) -> Array | None:
    if not isinstance(value, np.ndarray) or not is_float(value.dtype) or not value.ndim:
        return None
    wide = value.astype(np.float32)
    sizes = np.where(np.isfinite(wide) & (wide > MASK_LEVEL), np.abs(wide), 0)
    return sizes if sizes.any() else None
