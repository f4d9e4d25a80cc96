"""Where onnxruntime runs a node but departs from the specification, so that `cpu` must use onnx.reference.

Each test is as narrow as it can cheaply be: lane A stays onnxruntime wherever that is right.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
from msgspec import Struct

from onnxscope.backends.cpu.runtime import version
from onnxscope.model import Node
from onnxscope.operators import resampling
from onnxscope.tensors import Array, is_float

_EXACT_IN_DOUBLE = 2**53
_FAR_FROM_ZERO = 8
"""In standard deviations. At this mean, E[x²] − E[x]² in float32 is off by about 1e-5."""


class Erratum(Struct, frozen=True):
    ops: tuple[str, ...]
    applies: Callable[..., Any]
    """Takes the node and its inputs."""
    reason: str


def _always(node: Node, *values: Any) -> bool:
    return True


def _backwards_from_the_far_end(node: Node, *values: Any) -> Any:
    if len(values) < 5 or values[4] is None:
        return False
    return any(step < 0 and end >= 2**31 - 1 for end, step in zip(values[2].tolist(), values[4].tolist(), strict=True))


def _early_mask(node: Node, *values: Any) -> bool:
    return node.opset < 12 and any(node.outputs[1:])


def _dilated_same_padding(node: Node, x: Array) -> bool:
    get = node.attributes.get
    return get("auto_pad", "").startswith("SAME") and any(dilation > 1 for dilation in get("dilations", ()))


def _negative_same_padding(node: Node, x: Array) -> bool:
    get = node.attributes.get
    axes = zip(x.shape[2:], node.attributes["kernel_shape"], get("strides", ()), strict=False)
    return get("auto_pad", "").startswith("SAME") and any(width <= (size - 1) % step for size, width, step in axes)


def _shifted_same_padding(node: Node, x: Array, *others: Any) -> bool:
    """A convolution is right with a padding of -1, as in a strided 1×1 shortcut, since half of that rounds to none."""
    get = node.attributes.get
    if not get("auto_pad", "").startswith("SAME"):
        return False
    kernel = others[2 if node.op == "QLinearConv" else 0].shape[2:]
    return any(w < (size - 1) % step for size, w, step in zip(x.shape[2:], kernel, get("strides", ()), strict=False))


def _causal_scores(node: Node, *values: Any) -> Any:
    return node.attributes.get("is_causal") and any(node.outputs[3:])


def _is_empty(node: Node, x: Array, *others: Any) -> bool:
    return not x.size


def _has_nan(node: Node, x: Array, *others: Any) -> Any:
    return is_float(x.dtype) and np.isnan(x).any()


def _has_non_finite(node: Node, x: Array, *others: Any) -> bool:
    return is_float(x.dtype) and not np.isfinite(x).all()


def _has_minus_infinity(node: Node, x: Array, *others: Any) -> Any:
    return is_float(x.dtype) and (x == -np.inf).any()


def _may_trap(node: Node, x: Array, divisor: Array) -> Any:
    if x.dtype.kind not in "iu":
        return False
    return not divisor.all() or ((divisor == -1).any() and (x == np.iinfo(x.dtype).min).any())


def _has_softplus(node: Node, *values: Any) -> bool:
    return "Softplus" in node.attributes.get("activations", ())


def _negative_classes(node: Node, indices: Array, *others: Any) -> Any:
    return node.opset < 11 and (indices < 0).any()


def _dilated_but_not_planar(node: Node, x: Array, image: Array, block: Array) -> bool:
    return image.size != 2 and any(dilation > 1 for dilation in node.attributes.get("dilations", ()))


def _far_from_zero(node: Node, x: Array, *others: Any) -> Any:
    groups = x.reshape(len(x), node.attributes["num_groups"], -1).astype(np.float32, copy=False)
    return x.size and (np.abs(groups.mean(-1)) > _FAR_FROM_ZERO * np.sqrt(groups.var(-1) + 1e-5)).any()


def _too_large(bound: Callable[..., Any]) -> Callable[..., Any]:
    """Whether an integer result may pass what its type or a double holds. `bound` works on the magnitudes."""

    def applies(node: Node, x: Array, *others: Any) -> Any:
        if x.dtype.kind not in "iu":
            return False
        return np.any(bound(np.abs(x.astype(np.float64)), *others) >= min(np.iinfo(x.dtype).max, _EXACT_IN_DOUBLE))

    return applies


def _interpolates(node: Node) -> bool:
    return bool(node.attributes.get("mode", "linear" if node.op == "GridSample" else "nearest") != "nearest")


def _blends_non_finite(node: Node, x: Array, *others: Any) -> bool:
    return _interpolates(node) and _has_non_finite(node, x)


def _blends_integers(node: Node, x: Array, *others: Any) -> bool:
    return _interpolates(node) and x.dtype.kind in "iu"


def _moves_within_its_size(node: Node, *values: Any) -> bool:
    return any(line.target == line.source for line in resampling.lines(node, *values))


def _misplaces_a_sample(node: Node, *values: Any) -> bool:
    nearest = not _interpolates(node)
    for line in resampling.lines(node, *values):
        theirs, ours = line.rounded(), line.positions(nearest=nearest)
        if np.any(line.outside(theirs) != line.outside(ours)):
            return True
        if nearest and np.any(line.nearest(theirs) != line.nearest(ours)):
            return True
    return False


def _near_a_tie(node: Node, *values: Any) -> bool:
    lines = [] if _interpolates(node) else resampling.lines(node, *values)
    return any(line.rounding.startswith("round") and np.any(abs(line.rounded() % 1 - 0.5) < 1e-3) for line in lines)


def _counts_padding(node: Node, x: Array) -> Any:
    get = node.attributes.get
    return get("count_include_pad") and (get("ceil_mode") or x.ndim > 4 or get("auto_pad", "").startswith("SAME"))


def _not_planar(node: Node, x: Array, image: Array, block: Array) -> bool:
    return image.size != 2


def _has_integers(node: Node, x: Array, *others: Any) -> bool:
    return x.dtype.kind in "iu"


def _past_32_bits(node: Node, *values: Any) -> bool:
    return any(x is not None and x.dtype == np.int64 and (x != x.astype(np.int32)).any() for x in values)


def _any_is_empty(node: Node, *values: Any) -> bool:
    return not all(x.size for x in values)


def _takes_a_sequence(node: Node, *values: Any) -> bool:
    return any(isinstance(value, list) for value in values)


def _has_lengths(node: Node, *values: Any) -> bool:
    return any(node.inputs[4:5])


_SEQUENCES = ("Identity", "Optional", "OptionalGetElement", "SequenceAt", "SequenceErase", "SequenceInsert")
_RESIZES = ("Resize", "Upsample")
_MAX_POOLS = ("MaxPool", "GlobalMaxPool", "MaxRoiPool")
_POOLS = ("AveragePool", "LpPool", "MaxPool")
_EXTREMES = (*_MAX_POOLS, "ReduceMax", "ReduceMin", "ArgMax", "ArgMin", "Hardmax")
_NEGATIVE_PADDING = "its SAME padding is negative where the stride passes the window"
_THROUGH_DOUBLES = "it takes large integers through float64, which rounds or saturates them"

ERRATA = (
    Erratum(("Attention",), _causal_scores, "it masks the scores it returns with a finite number, not with -inf"),
    Erratum(_POOLS, _dilated_same_padding, "it leaves dilation out of SAME padding"),
    Erratum(_POOLS, _negative_same_padding, _NEGATIVE_PADDING),
    Erratum(("Conv", "ConvInteger", "QLinearConv"), _shifted_same_padding, _NEGATIVE_PADDING),
    Erratum(_EXTREMES, _has_nan, "it skips a NaN or not, depending on where it stands"),
    Erratum(("DynamicQuantizeLinear",), _has_non_finite, "it hides NaN and inf in the range that it finds"),
    Erratum(_MAX_POOLS, _has_minus_infinity, "it turns -inf into the lowest finite number"),
    Erratum(("Col2Im",), _dilated_but_not_planar, "it misplaces dilated blocks except in two dimensions"),
    Erratum(("DFT", "STFT"), _always, "its transforms lose two digits to their twiddle factors"),
    Erratum(("Div", "Mod"), _may_trap, "dividing the lowest integer by -1, or any by 0, can crash the process"),
    Erratum(("Dropout",), _early_mask, "before opset 12 its mask says that every element was dropped"),
    Erratum(("GroupNormalization",), _far_from_zero, "its variance cancels when the mean is far from zero"),
    Erratum(("LogSoftmax", "SoftmaxCrossEntropyLoss"), _always, "it rounds log-probabilities near zero to zero"),
    Erratum(("LRN",), _has_non_finite, "its running sum carries NaN and inf to channels outside the window"),
    Erratum(("GRU", "LSTM", "RNN"), _has_nan, "its activations turn a NaN into a number"),
    Erratum(("GRU", "LSTM", "RNN"), _has_softplus, "its Softplus overflows on large values"),
    Erratum(("Unique",), _has_nan, "it takes a NaN as equal to any number"),
    Erratum(("ConvTranspose", "TopK"), _is_empty, "version 1.30 can crash the process on an empty input"),
    Erratum(("OneHot",), _negative_classes, "it counts negative indices from the end before opset 11"),
    Erratum(("Pow",), _too_large(np.power), _THROUGH_DOUBLES),
    Erratum(("ReduceL1", "ReduceMean", "ReduceSum"), _too_large(lambda x, *_: x.sum()), _THROUGH_DOUBLES),
    Erratum(("ReduceProd",), _too_large(lambda x, *_: x.clip(1).prod()), _THROUGH_DOUBLES),
    Erratum(("ReduceSumSquare",), _too_large(lambda x, *_: (x * x).sum()), _THROUGH_DOUBLES),
    Erratum((*_RESIZES, "GridSample"), _blends_non_finite, "it spreads NaN and inf through samples of no weight"),
    Erratum(_RESIZES, _blends_integers, "it blends integers so coarsely that a flat 255 can become 254"),
    Erratum(_RESIZES, _moves_within_its_size, "it copies what keeps its size, whatever the scale or region"),
    Erratum(_RESIZES, _misplaces_a_sample, "its rounding carries a sample past a tie or past the edge"),
    Erratum(("Slice",), _backwards_from_the_far_end, "going backwards, it takes the largest end as the first element"),
)

DESCRIBED = (1, 32)
"""The release that ERRATA describes."""
OLDER = (
    Erratum(("Attention",), _always, "older releases mix up grouped heads, and cap the scores too late"),
    Erratum(("AveragePool",), _counts_padding, "older releases miscount the padding"),
    Erratum(
        ("Clip", "Max", "Min", "ReduceMax", "ReduceMin", "Sign"),
        _past_32_bits,
        "older releases misorder large integers",
    ),
    Erratum(("Col2Im",), _not_planar, "older releases misplace blocks except in two dimensions"),
    Erratum(("Einsum", "OneHot"), _any_is_empty, "older releases crash the process on an empty input"),
    Erratum(("RNN",), _has_lengths, "older releases mishandle sequences of several lengths"),
    Erratum(("PRelu",), _has_non_finite, "older releases turn inf into NaN"),
    Erratum(("ReduceL2",), _has_integers, "older releases let the squares wrap"),
    Erratum(_RESIZES, _near_a_tie, "older releases round a tie the other way"),
    Erratum(_SEQUENCES, _takes_a_sequence, "older releases return a sequence's tensors in freed memory"),
)
"""Each is in 1.23, and gone by that one."""


@cache
def _by_op() -> dict[str, list[Erratum]]:
    known = ERRATA + OLDER * (tuple(map(int, version().split(".")[:2])) < DESCRIBED)
    return {op: [entry for entry in known if op in entry.ops] for listed in known for op in listed.ops}


def erratum(node: Node, values: Sequence[Any]) -> str:
    """What onnxruntime would get wrong here, or nothing."""
    if not (entries := _by_op().get(node.kind)):
        return ""
    try:
        return _first(entries, node, values)
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
        return ""  # The node is malformed, and onnxruntime will say how.


@np.errstate(all="ignore")
def _first(entries: Sequence[Erratum], node: Node, values: Sequence[Any]) -> str:
    for entry in entries:
        if entry.applies(node, *values):
            return entry.reason
    return ""
