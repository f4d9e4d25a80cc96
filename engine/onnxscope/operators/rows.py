"""Operators whose every element reads a whole row or slice: reductions, Softmax and the normalisations."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from onnxscope import text
from onnxscope.operators.reading import NOTHING, Index, Reading, Site, Values, summed, unknown
from onnxscope.tensors import Array


def _log_sum_exp(x: Array) -> Any:
    return np.logaddexp.reduce(x, initial=-np.inf)


_REDUCTIONS: dict[str, tuple[str, Callable[[Array], Any] | None]] = {
    "ReduceMax": ("The largest", lambda x: x.max(initial=-np.inf)),
    "GlobalMaxPool": ("The largest", lambda x: x.max(initial=-np.inf)),
    "ReduceMin": ("The smallest", lambda x: x.min(initial=np.inf)),
    "ReduceProd": ("The product", np.prod),
    "ReduceL1": ("The sum of the magnitudes", lambda x: np.abs(x).sum()),
    "ReduceL2": ("The root of the sum of the squares", np.linalg.norm),
    "ReduceSumSquare": ("The sum of the squares", lambda x: x @ x),
    "ReduceLogSum": ("The logarithm of the sum", lambda x: np.log(x.sum())),
    "ReduceLogSumExp": ("The logarithm of the sum of the exponentials", _log_sum_exp),
    "GlobalLpPool": ("The norm", None),
    "ArgMax": ("The place of the largest", None),
    "ArgMin": ("The place of the smallest", None),
    "TopK": ("Chosen by the order", None),
}


def reduction(site: Site, index: Index) -> Reading:
    op, rank = site.node.op, len(site.dims(0))
    if op.startswith("Global"):
        axes = list(range(2, rank))
    elif op.startswith("Reduce"):
        axes = site.value(1).ravel().tolist() if site.has(1) else site.get("axes", [])
        axes = axes or ([] if site.get("noop_with_empty_axes") else list(range(rank)))
    else:
        axes = [site.get("axis", -1 if op == "TopK" else 0)]
    full = list(index)
    for axis in sorted({axis % rank for axis in axes}) if len(index) < rank else ():
        full.insert(axis, 0)
    row = _row(site, tuple(full), axes)
    some = text.count(row.size, "element")
    if op == "ReduceSum":
        return summed({0: row}, f"The sum of {some}.")
    if op in ("ReduceMean", "GlobalAveragePool"):
        return summed({0: row}, f"The mean of {some}.", finish=lambda total, _: total / row.size)
    words, reduce = _REDUCTIONS[op]
    work = None if reduce is None else lambda values: {"result": reduce(values[0].astype(float))}
    return Reading({0: row}, f"{words} of {some}.", work)


def cumulative(site: Site, index: Index) -> Reading:
    axis, skipped = int(site.value(1).item()) % len(index), site.get("exclusive", 0)
    at = index[axis]
    span = range(at + skipped, site.shape[axis]) if site.get("reverse") else range(at + 1 - skipped)
    sources, some = {0: site.at(0, *index[:axis], span, *index[axis + 1 :])}, text.count(len(span), "element")
    if site.node.op == "CumSum":
        return summed(sources, f"The sum of {some}.")
    return Reading(sources, f"The product of {some}.", lambda values: {"result": values[0].prod(dtype=float)})


def softmax(site: Site, index: Index) -> Reading:
    """Before opset 13 a row is everything from the axis on."""
    op, axis = site.node.op, site.get("axis", -1 if site.node.opset >= 13 else 1) % len(index)
    row = _row(site, index, [axis] if site.node.opset >= 13 else range(axis, len(index)))
    own, some = _own(site, index, row), f"its row of {row.size:,}"
    if op == "Hardmax":
        return Reading({0: row}, f"1 if it is the first largest of {some}, else 0.")

    def work(values: Values) -> dict[str, Any]:
        x = values[0] - values[0].max()
        total = np.exp(x).sum()
        result = np.exp(x[own]) / total if op == "Softmax" else x[own] - np.log(total)
        return {"max": values[0].max(), "exp(x − max)": np.exp(x[own]), "their sum": total, "result": result}

    words = f"exp(x − max), divided by the sum of that over {some}."
    return Reading({0: row}, words if op == "Softmax" else f"The logarithm of {words}", work)


def normalisation(site: Site, index: Index) -> Reading:
    op, rank = site.node.op, len(site.dims(0))
    epsilon, centred = site.get("epsilon", 1e-5), not op.startswith(("RMS", "Simplified"))
    if op == "GroupNormalization":
        width = site.shape[1] // site.get("num_groups")
        group = index[1] // width
        row = site.at(0, index[0], range(group * width, (group + 1) * width), *map(range, site.shape[2:]))
        affine = site.each([1, 2], index[1] if site.dims(1) == site.shape[1:2] else group)
    elif op == "InstanceNormalization":
        row, affine = _row(site, index, range(2, rank)), site.each([1, 2], index[1])
    elif op == "MeanVarianceNormalization":
        row, affine, epsilon = _row(site, index, site.get("axes", (0, 2, 3))), {}, 0.0
    else:
        row, affine = _row(site, index, range(site.get("axis", -1) % rank, rank)), site.broadcast([1, 2], index)
    if site.output:
        return Reading({0: row, **dict.fromkeys(affine, NOTHING)}, f"A statistic of {text.count(row.size, 'element')}.")
    own = _own(site, index, row)

    def work(values: Values) -> dict[str, Any]:
        mean = values[0].mean() if centred else 0.0
        spread = np.square(values[0] - mean).mean()
        statistics = {"mean": mean, "variance": spread} if centred else {"mean square": spread}
        return {**statistics, **_standardised(values[0][own] - mean, spread + epsilon, values)}

    formula = "(x − mean) / √(variance + ε)" if centred else "x / √(mean square + ε)"
    return Reading({0: row, **affine}, f"{formula} over {text.count(row.size, 'element')}{_affine(site)}.", work)


def batch_normalisation(site: Site, index: Index) -> Reading:
    if site.get("training_mode") or any(site.node.outputs[1:]) or not site.get("spatial", 1):
        return unknown(site, index)

    def work(values: Values) -> dict[str, Any]:
        return _standardised(values[0][0] - values[3][0], values[4][0] + site.get("epsilon", 1e-5), values)

    sources = site.broadcast([0], index) | site.each(range(1, 5), index[1] if index[1:] else 0)
    return Reading(sources, f"(x − mean) / √(variance + ε){_affine(site)}.", work)


def lp_normalisation(site: Site, index: Index) -> Reading:
    row, p = _row(site, index, [site.get("axis", -1)]), site.get("p", 2)
    own = _own(site, index, row)

    def work(values: Values) -> dict[str, Any]:
        norm = np.linalg.norm(values[0], p)
        return {"norm": norm, "result": values[0][own] / norm if norm else 0.0}

    return Reading({0: row}, f"x divided by the {p}-norm of its row of {row.size:,}.", work)


def local_response(site: Site, index: Index) -> Reading:
    size, channel = site.get("size"), index[1]
    near = range(max(channel - (size - 1) // 2, 0), min(channel + size // 2 + 1, site.shape[1]))

    def work(values: Values) -> dict[str, Any]:
        squares = values[0] @ values[0]
        divisor = (site.get("bias", 1.0) + site.get("alpha", 1e-4) / size * squares) ** site.get("beta", 0.75)
        return {"sum of squares": squares, "divisor": divisor, "result": values[0][near.index(channel)] / divisor}

    words = f"x divided by a power of the squares of {text.count(len(near), 'channel')}."
    return Reading({0: site.at(0, index[0], near, *index[2:])}, words, work)


def _row(site: Site, index: Index, axes: Iterable[int]) -> Array:
    dims = site.dims(0)
    whole = {axis % len(dims) for axis in axes}
    return site.at(0, *(np.arange(dims[axis]) if axis in whole else at for axis, at in enumerate(index)))


def _own(site: Site, index: Index, row: Array) -> int:
    return int(row.searchsorted(site.at(0, *index)[0]))


def _standardised(centred: Any, spread: Any, values: Values) -> dict[str, Any]:
    unit = centred / np.sqrt(spread)
    scale, bias = (values[position][0] if position in values else plain for position, plain in ((1, 1), (2, 0)))
    return {"normalised": unit, "result": unit * scale + bias}


def _affine(site: Site) -> str:
    return ", times the scale" * site.has(1) + ", plus the bias" * site.has(2)
