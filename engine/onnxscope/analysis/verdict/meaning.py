"""What an output's error means for the task, where the kind of output is plain."""

import re
from collections.abc import Callable

import numpy as np

from onnxscope import text
from onnxscope.model import Graph
from onnxscope.tensors import Array, Difference, Value, difference, is_float, is_numeric

_SCORES = re.compile("logit|prob|class|softmax", re.IGNORECASE)
_EMBEDDINGS = re.compile("embed|feat|hidden|pool|latent", re.IGNORECASE)
_BOXES = re.compile("box|det", re.IGNORECASE)
_MASKS = re.compile("mask|seg|matte", re.IGNORECASE)
_MOST_BOXES = 2000
CHANGED = "Top-1 changes"


def describe(graph: Graph, name: str, a: Value, b: Value, gap: Difference) -> str:
    if not (isinstance(a, np.ndarray) and isinstance(b, np.ndarray) and is_numeric(a.dtype) and is_numeric(b.dtype)):
        return ""
    if gap.identical or gap.nonfinite or not a.ndim:
        return ""
    kinds: list[Callable[[], str]] = [lambda: _detections(name, a, b)]
    if not gap.incomparable:
        order = [] if gap.within(0.0) else [lambda: reordered(a, b, gap.tolerance or 0.0)]
        kinds = [*order, *kinds, lambda: _mask(graph, name, a, b), lambda: _classes(graph, name, a, b)]
        kinds.append(lambda: _embeddings(name, a, b))
    with np.errstate(all="ignore"):
        return next(filter(None, (kind() for kind in kinds)), "")


def class_axis(graph: Graph, name: str, scores: Array) -> int | None:
    """ONNX does not mark class scores. They come from a softmax, are named so, or are rows from a last dense layer."""
    if not (is_float(scores.dtype) and scores.ndim and scores.size):
        return None
    node, axis = graph.producers.get(name), None
    while node and node.kind in ("Cast", "Identity"):
        node = graph.producers.get(node.inputs[0])
    layer = [node, *map(graph.producers.get, node.inputs)] if node and node.kind == "Add" else [node]
    dense = any(part and part.kind in ("Gemm", "MatMul") for part in layer)
    if node and node.kind in ("Softmax", "LogSoftmax"):
        axis = node.attributes.get("axis", -1 if node.opset >= 13 else 1)
    elif _SCORES.search(name) or (dense and scores.ndim == 2 and not (_EMBEDDINGS.search(name) or _BOXES.search(name))):
        axis = 1 if scores.ndim >= 4 else -1
    return axis if axis is not None and scores.shape[axis] > 1 else None


def reordered(a: Array, b: Array, tolerance: float) -> str:
    """If B's slices along some axis are A's, in another order."""
    for axis in (axis for axis, length in enumerate(a.shape) if length > 1):
        x, y = (np.moveaxis(each, axis, 0).reshape(a.shape[axis], -1).astype(np.float64) for each in (a, b))
        direction = np.random.default_rng(0).standard_normal(x.shape[1])
        with np.errstate(all="ignore"):
            mine, theirs = (np.argsort(each @ direction, kind="stable") for each in (x, y))
        # Many single numbers from one distribution look alike once they are sorted.
        bound = min(tolerance, 1e-3) if x.shape[1] > 1 else min(tolerance, 1e-5)
        if difference(x[mine], y[theirs]).error <= bound < difference(x, y).error:
            noun = "values" if x.shape[1] == 1 else "rows" if axis == a.ndim - 2 else f"slices along axis {axis}"
            moved = int(np.sum(np.linalg.norm(x - y, axis=1) > bound * np.linalg.norm(x, axis=1)))
            return f"B has the same {noun} in another order: {moved:,} of {len(x):,} have moved."
    return ""


def _classes(graph: Graph, name: str, a: Array, b: Array) -> str:
    if (axis := class_axis(graph, name, a)) is None:
        return ""
    x, y = (np.moveaxis(each, axis, -1).reshape(-1, a.shape[axis]).astype(np.float32) for each in (a, b))
    mine, theirs = x.argmax(1), y.argmax(1)
    changed, rows = np.flatnonzero(mine != theirs), len(x)
    if changed.size:
        where = f" in {changed.size:,} of {rows:,} rows, first" if rows > 1 else ""
        words = f"{CHANGED}{where} from class {mine[changed[0]]} to {theirs[changed[0]]}"
    else:
        words = f"Top-1 is the same{f' in all {rows:,} rows' if rows > 1 else f' (class {mine[0]})'}"
    if x.shape[1] <= 5:
        return f"{words}."
    tops = [np.argpartition(each, -5, 1)[:, -5:] for each in (x, y)]
    shared = int((tops[0][:, :, None] == tops[1][:, None]).sum())
    amount = f"{shared / (5 * rows):.0%} of their classes" if rows > 1 else f"{shared} classes"
    return f"{words}; the top 5 share {amount}."


def _embeddings(name: str, a: Array, b: Array) -> str:
    if not (_EMBEDDINGS.search(name) and is_float(a.dtype) and a.squeeze().ndim and a.ndim <= 3 and a.shape[-1] >= 8):
        return ""
    x, y = (each.reshape(-1, a.shape[-1]).astype(np.float64) for each in (a, b))
    sizes = np.linalg.norm(x, axis=1) * np.linalg.norm(y, axis=1)
    cosines = np.where(sizes > 0, np.einsum("ij,ij->i", x, y) / sizes, (x == y).all(1))
    lowest = np.floor(min(cosines.min(), 1) * 1e6) / 1e6
    return f"The cosine with A's is {lowest:.6g}{f' at the lowest, in {len(x):,} vectors' if len(x) > 1 else ''}."


def _mask(graph: Graph, name: str, a: Array, b: Array) -> str:
    node = graph.producers.get(name)
    from_sigmoid = node is not None and node.kind == "Sigmoid" and a.ndim == 4
    if a.ndim < 2 or min(a.shape[-2:]) < 4 or not (_MASKS.search(name) or from_sigmoid or a.dtype == bool):
        return ""
    if not is_float(a.dtype):
        mine, theirs, agreed = a != 0, b != 0, a == b
    elif a.ndim == 4 and a.shape[1] > 1 and not from_sigmoid:
        mine, theirs, agreed = a.argmax(1) > 0, b.argmax(1) > 0, a.argmax(1) == b.argmax(1)
    else:
        level = 0.0 if a.astype(np.float32).min() < 0 else 0.5
        mine, theirs, agreed = a > level, b > level, np.True_
    if not (union := int((mine | theirs).sum())):
        return "The mask is blank in both lanes."
    return (
        f"The masks overlap by {int((mine & theirs & agreed).sum()) * 1000 // union / 10:g}% (intersection over union)."
    )


def _detections(name: str, a: Array, b: Array) -> str:
    """Rows that begin with a box's corners. Two are the same detection if they overlap by more than half."""
    if not (_BOXES.search(name) and a.ndim == b.ndim >= 2 and 4 <= a.shape[-1] == b.shape[-1] <= 7):
        return ""
    x, y = (each.reshape(-1, a.shape[-1])[:, :4].astype(np.float64) for each in (a, b))
    x, y = (each[each.any(1)] for each in (x, y))  # Rows of zeros are padding.
    if max(len(x), len(y)) > _MOST_BOXES or (x[:, 2:] < x[:, :2]).any():
        return ""
    shared = np.prod((np.minimum(x[:, None, 2:], y[:, 2:]) - np.maximum(x[:, None, :2], y[:, :2])).clip(0), -1)
    mine, theirs = (np.prod(each[:, 2:] - each[:, :2], -1) for each in (x, y))
    overlaps, kept = np.nan_to_num(shared / (mine[:, None] + theirs - shared), nan=1), 0
    for row in overlaps if len(y) else ():
        if row[best := row.argmax()] > 0.5:
            overlaps[:, best], kept = 0, kept + 1
    return f"Of A's {text.count(len(x), 'detection')}, B has lost {len(x) - kept:,}; it has gained {len(y) - kept:,}."
