"""On x86 without VNNI, onnxruntime adds neighbouring products of uint8 and int8 in 16 bits, where they can saturate.

Its products of two unsigned operands are exact, and 128 added to both the codes and their zero point changes nothing.
That covers the operators which onnx.reference lacks, and is as quick as a real model needs.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from onnxscope.backends.cpu.runtime import Runtime
from onnxscope.model import Node, make_node

REASON = "computed exactly, as onnxruntime saturates its 8-bit products on this processor"
REMEDY = "Quantise with reduce_range, or with uint8 weights."

ZERO_POINTS = {
    "ConvInteger": {0: 2, 1: 3},
    "MatMulInteger": {0: 2, 1: 3},
    "QLinearConv": {0: 2, 3: 5},
    "QLinearMatMul": {0: 2, 3: 5},
    "com.microsoft.DynamicQuantizeLSTM": {1: 9, 2: 11},
    "com.microsoft.DynamicQuantizeMatMul": {1: 3},
    "com.microsoft.MatMulIntegerToFloat": {0: 4, 1: 5},
    "com.microsoft.QAttention": {0: 6, 1: 7},
    "com.microsoft.QGemm": {0: 2, 3: 5},
}
"""From the position of each quantised operand to that of its zero point."""
_SAFE = 64
"""Twice this, times 255, fits 16 bits."""


@cache
def saturate() -> bool:
    """Whether they do on this processor."""
    operands = [np.full((4, 64), 255, np.uint8), np.full((64, 16), 127, np.int8)]
    return bool((Runtime().run(make_node("MatMulInteger", 2, 18), operands)[0][0] != 64 * 255 * 127).any())


def at_risk(node: Node, values: Sequence[Any]) -> bool:
    """By the types alone. A float input is quantised to uint8 on the way."""
    if node.kind not in ZERO_POINTS:
        return False
    return len({values[at].dtype == np.int8 for at in (0, *ZERO_POINTS[node.kind])}) == 2 and saturate()


def exact(runtime: Runtime, node: Node, values: Sequence[Any], plain: Sequence[Any]) -> Sequence[Any] | None:
    """The right results of a node at risk, unless they are the `plain` ones that onnxruntime gave."""
    signed = {at: zero for at, zero in ZERO_POINTS[node.kind].items() if values[at].dtype == np.int8}
    if all(values[at].min(initial=0) >= -_SAFE and values[at].max(initial=0) <= _SAFE for at in signed):
        return None
    shifted: list[Any] = [*values, *[None] * (max(signed.values()) + 1 - len(values))]
    for at in (*signed, *signed.values()):
        codes = np.zeros((), np.int8) if shifted[at] is None else shifted[at]
        shifted[at] = np.asarray(codes.view(np.uint8) ^ np.uint8(128))
    names = tuple("" if value is None else f"x{at}" for at, value in enumerate(shifted))
    results = runtime.run(replace(node, inputs=names), shifted)[0]
    same = all(a is None or np.array_equal(a, b, equal_nan=True) for a, b in zip(results, plain, strict=True))
    return None if same else results
