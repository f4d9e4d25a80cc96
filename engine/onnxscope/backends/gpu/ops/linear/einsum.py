"""Einsum, as strided copies and matrix products."""

import math
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from onnxscope import text
from onnxscope.backends.gpu.device import Device
from onnxscope.backends.gpu.errors import Invalid
from onnxscope.backends.gpu.ops.common.layout import strides_of
from onnxscope.backends.gpu.ops.elementwise.pointwise import pointwise
from onnxscope.backends.gpu.ops.movement.strided import full, gather
from onnxscope.backends.gpu.ops.product.multiply import multiply
from onnxscope.backends.gpu.ops.product.operands import Matrices
from onnxscope.backends.gpu.registry import op
from onnxscope.backends.gpu.tensor import GpuTensor

Label = str | int
"""A letter, or an axis under the ellipsis, counted from its end."""

_TERM = re.compile(r"([A-Za-z]*)(\.\.\.)?([A-Za-z]*)")


class _Factor(NamedTuple):
    tensor: GpuTensor
    strides: dict[Label, int]
    """Axes of length one are left out, which is all that broadcasting needs. A diagonal's is the sum of its axes'."""


@op("Einsum")
def einsum(gpu: Device, *inputs: GpuTensor, equation: str) -> GpuTensor:
    terms, output = _parse(equation, inputs)
    sizes = _sizes(terms, inputs)
    result, *rest = (_factor(x, term) for x, term in zip(inputs, terms, strict=True))
    while rest:
        # Taking them in order could start with a needless outer product.
        growth = [_volume(sizes, result.strides.keys() ^ other.strides.keys()) for other in rest]
        other = rest.pop(growth.index(min(growth)))
        result = _contract(gpu, result, other, {*output, *(label for x in rest for label in x.strides)}, sizes)
    return _arrange(gpu, _summed(gpu, result, output, sizes), output, sizes)


def _parse(equation: str, inputs: Sequence[GpuTensor]) -> tuple[list[list[Label]], list[Label]]:
    left, arrow, right = equation.replace(" ", "").partition("->")
    if left.count(",") + 1 != len(inputs):
        raise Invalid(f"the equation {equation!r} does not have a term for each of its {len(inputs)} inputs")
    terms = []
    for term, x in zip(left.split(","), inputs, strict=True):
        terms.append(_labels(term, x.rank - len(term.replace("...", ""))))
        if len(terms[-1]) != x.rank:
            raise Invalid(f"the term {term!r} does not fit the shape {text.shape(x.shape)}")
    counts = Counter(label for term in terms for label in term)
    if not arrow:
        right = "..." + "".join(sorted(label for label, n in counts.items() if isinstance(label, str) and n == 1))
    output = _labels(right, sum(isinstance(label, int) for label in counts))
    if len(set(output) & counts.keys()) < len(output):
        raise Invalid(f"the result {right!r} repeats a letter, or has one that no input has")
    return terms, output


def _labels(term: str, hidden: int) -> list[Label]:
    if not (match := _TERM.fullmatch(term)):
        raise Invalid(f"the term {term!r} is not letters with at most one ellipsis")
    return [*match[1], *range(-hidden if match[2] else 0, 0), *match[3]]


def _sizes(terms: Sequence[Sequence[Label]], inputs: Sequence[GpuTensor]) -> dict[Label, int]:
    sizes: dict[Label, int] = {}
    for term, x in zip(terms, inputs, strict=True):
        own = dict(zip(term, x.shape, strict=True))
        for label, dim in zip(term, x.shape, strict=True):
            known = sizes.get(label, 1)
            if own[label] != dim or len({known, dim} - {1}) > 1:
                name = repr(label) if isinstance(label, str) else "an axis under the ellipsis"
                raise Invalid(f"its inputs disagree about the length of {name}")
            sizes[label] = known if dim == 1 else dim
    return sizes


def _factor(x: GpuTensor, labels: Sequence[Label]) -> _Factor:
    strides: dict[Label, int] = {}
    for label, dim, stride in zip(labels, x.shape, strides_of(x.shape), strict=True):
        if dim != 1:
            strides[label] = strides.get(label, 0) + stride
    return _Factor(x, strides)


def _contract(gpu: Device, a: _Factor, b: _Factor, keep: Collection[Label], sizes: Mapping[Label, int]) -> _Factor:
    """The product of two factors, summed over every label that is not to be kept."""
    a, b = _summed(gpu, a, {*keep, *b.strides}, sizes), _summed(gpu, b, {*keep, *a.strides}, sizes)
    stack = [label for label in a.strides if label in b.strides and label in keep]
    terms = [label for label in a.strides if label not in keep]
    rows = [label for label in a.strides if label not in b.strides]
    columns = [label for label in b.strides if label not in a.strides]
    labels = stack + rows + columns
    if not terms:
        return _factor(pointwise(gpu, "a * b", *(_arrange(gpu, x, labels, sizes) for x in (a, b))), labels)
    count, length = _volume(sizes, stack), _volume(sizes, terms)
    left, right = (
        Matrices(_arrange(gpu, x, stack + own + terms, sizes), count, _volume(sizes, own), length)
        for x, own in ((a, rows), (b, columns))
    )
    y = gpu.empty((sizes[label] for label in labels), a.tensor.dtype)
    return _factor(multiply(gpu, y, left, right), labels)


def _summed(gpu: Device, x: _Factor, keep: Collection[Label], sizes: Mapping[Label, int]) -> _Factor:
    """Sums over the other labels, as a product with ones."""
    terms = [label for label in x.strides if label not in keep]
    if not terms:
        return x
    ones = full(gpu, [sizes[label] for label in terms], np.ones((), x.tensor.dtype))
    return _contract(gpu, x, _factor(ones, terms), keep, sizes)


def _arrange(gpu: Device, x: _Factor, labels: Sequence[Label], sizes: Mapping[Label, int]) -> GpuTensor:
    shape = [sizes[label] if label in x.strides else 1 for label in labels]
    return gather(gpu, x.tensor, shape, [x.strides.get(label, 0) for label in labels])


def _volume(sizes: Mapping[Label, int], labels: Collection[Label]) -> int:
    return math.prod(sizes[label] for label in labels)
