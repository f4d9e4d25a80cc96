"""Where onnxruntime runs a node but departs from the specification, so that `cpu` must use onnx.reference."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from onnxscope.model import Node

Applies = Callable[[Node, Sequence[Any]], bool]


def _always(node: Node, values: Sequence[Any]) -> bool:
    return True


def _backwards_from_the_far_end(node: Node, values: Sequence[Any]) -> bool:
    if len(values) < 5 or values[4] is None or values[2].shape != values[4].shape:
        return False
    return bool(np.any((values[4] < 0) & (values[2] >= np.iinfo(np.int32).max)))


def _dilated_same_padding(node: Node, values: Sequence[Any]) -> bool:
    get = node.attributes.get
    return get("auto_pad", "").startswith("SAME") and any(dilation > 1 for dilation in get("dilations", ()))


def _causal_scores(node: Node, values: Sequence[Any]) -> bool:
    return bool(node.attributes.get("is_causal") and any(node.outputs[3:]))


_TWIDDLES = "its transforms lose two digits to their twiddle factors"
_LOG_PROBABILITIES = "it rounds log-probabilities near zero to zero"

_ERRATA: dict[str, tuple[Applies, str]] = {
    "Attention": (_causal_scores, "it masks the scores it returns with a finite number, not with -inf"),
    "AveragePool": (_dilated_same_padding, "it leaves dilation out of SAME padding"),
    "DFT": (_always, _TWIDDLES),
    "STFT": (_always, _TWIDDLES),
    "LogSoftmax": (_always, _LOG_PROBABILITIES),
    "SoftmaxCrossEntropyLoss": (_always, _LOG_PROBABILITIES),
    "Slice": (_backwards_from_the_far_end, "going backwards, it takes the largest end to mean the first element"),
}


def erratum(node: Node, values: Sequence[Any]) -> str:
    """What onnxruntime would get wrong here, or nothing."""
    applies, reason = _ERRATA.get(node.kind, (None, ""))
    return reason if applies and applies(node, values) else ""
