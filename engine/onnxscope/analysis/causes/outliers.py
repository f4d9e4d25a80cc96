"""Why a quantised node loses accuracy: its weights, or a few channels of its input that stretch the range."""

from typing import Any

import numpy as np

from onnxscope import text
from onnxscope.analysis.causes import weights
from onnxscope.analysis.causes.case import Case, Words
from onnxscope.lanes.twin.conversions import CLIPS
from onnxscope.model import Node
from onnxscope.operators.table import Trait, operator
from onnxscope.tensors import Array, is_float
from onnxscope.tensors.difference import MASK_LEVEL

_MOST = 0.7
"""Errors add as squares, so this share of the error is half of the harm."""
_FAR = 0.6
"""Rounding seldom leaves a weight so far off."""
_MOVED = 4
"""A weight that alone does so many times its node's harm has taken over a scale from another layer."""
_OUTLYING = 8
"""A value is an outlier at this many times the 99th percentile, which costs the others three of their bits."""


def explain(case: Case) -> Words:
    """The last resort for a quantised node, and so the one that weighs its weights against its activations."""
    opening, keep = f"is quantised, with a local error of {case.gap}", f"Keep {_quantised(case).name} in float"
    stretched, alone = _stretched(case), weights.harm(case)
    harm = case.effect.severity[2] if case.effect else np.nan
    if alone and alone.effect.severity[2] > _MOVED * harm:
        alone = None
    if alone and alone.effect.severity[2] >= _MOST * harm:
        name, effect, lost, sure = alone
        far = lost.error > _FAR
        cause = (
            f"is quantised, and its weights do the harm: {name} is off by {'at least ' * (far and not sure)}{lost}, "
            f"which puts the outputs off by {effect} with every activation exact."
            f"{f' Besides, {stretched}.' if stretched else ''}"
        )
        first = "Check its values, scale and zero point in model B. If they are right, give" if far else "Give"
        return Words(
            cause, f"{first} {name} more bits, or a scale for each channel or smaller block, or keep it in float.", "b"
        )
    cleared = ""
    if alone and alone.sure:
        cleared = f" Its activations do most of the harm: its weights alone put the outputs off by {alone.effect}."
    if not stretched:
        check = (
            "" if case.gap.within(case.record.tolerance) else ", unless its bias, scales or nodes are wrong in model B"
        )
        return Words(f"{opening}, and no outlier in its inputs.{cleared}", f"{keep}{check}.", "b")
    return Words(f"{opening}: {stretched}.{cleared}", f"{keep}, or move the outliers' scale into its weights.", "b")


def _quantised(case: Case) -> Node:
    """What a quantiser knows the stretch by: a Conv, say, and not the Relu that it has folded in."""
    folded, nodes = CLIPS | {"BatchNormalization"}, (case.node, *case.hidden())
    return max(nodes, key=lambda node: (Trait.PRODUCT in operator(node.kind).traits, node.kind not in folded))


def _stretched(case: Case) -> str:
    node, matching = case.node, case.stepper.matching
    named = zip(matching.operands(node) if matching else node.inputs, case.a_inputs, case.a.inputs, strict=True)
    activations = {name: value for name, value, slot in named if slot and slot.constant is None}
    sizes = {name: size for name, value in activations.items() if (size := _magnitudes(value)) is not None}
    usual = {name: float(np.quantile(size[size > 0], 0.99)) for name, size in sizes.items()}
    name = max(sizes, key=lambda name: sizes[name].max() / usual[name], default="")
    if not name or sizes[name].max() < _OUTLYING * usual[name]:
        return ""
    size = sizes[name]
    axis = 1 if "Conv" in _quantised(case).op and size.ndim > 2 else size.ndim - 1
    peaks = np.moveaxis(size, axis, 0).reshape(size.shape[axis], -1).max(1)
    channels = [int(i) for i in np.argsort(-peaks) if peaks[i] >= _OUTLYING * usual[name]]
    listed = text.some((f"{i} ({text.number(float(peaks[i]))})" for i in channels), 4)
    return (
        f"99% of its input {name} is within ±{text.number(usual[name])}, but the range is stretched "
        f"{peaks.max() / usual[name]:,.0f} times by outliers in channel{'s' if channels[1:] else ''} {listed}"
    )


def _magnitudes(value: Any) -> Array | None:
    if not isinstance(value, np.ndarray) or not is_float(value.dtype) or not value.ndim:
        return None
    wide = value.astype(np.float32)
    sizes = np.where(np.isfinite(wide) & (wide > MASK_LEVEL), np.abs(wide), 0)
    return sizes if sizes.any() else None
