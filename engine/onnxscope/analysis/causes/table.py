"""The causes, in the order in which they are tried."""

from collections.abc import Callable

from onnxscope.analysis.causes import (
    absorption,
    constant,
    handover,
    integers,
    kernel,
    order,
    outliers,
    overflow,
    pair_sums,
    rounded_input,
    rounding,
    saturation,
    scales,
    shared_scale,
    structure,
    tie,
    underflow,
    unrepeatable,
)
from onnxscope.analysis.causes.case import Case, Words

Cause = Callable[[Case], Words | None]

OF_ANY_VALUE: list[Cause] = [
    handover.explain,
    rounded_input.explain,
    unrepeatable.explain,
    scales.explain,
    structure.explain,
]
"""The others may take it that both results are tensors of one shape, and that they differ."""
OF_QUANTISED: list[Cause] = [shared_scale.explain, saturation.explain, outliers.explain]
OF_KERNELS: list[Cause] = [pair_sums.explain, tie.explain, order.explain, saturation.explain, kernel.explain]
"""Where the two nodes disagree on the same weights."""
OF_LOSS: list[Cause] = [integers.explain, absorption.explain]
"""These destroy information though the node's own error is only rounding."""
OF_ROUNDING: list[Cause] = [constant.explain, overflow.explain, *OF_LOSS, underflow.explain, rounding.explain]
