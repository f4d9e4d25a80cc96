"""Sums of products: matrix products, Einsum and the convolutions."""

import math
from collections.abc import Hashable, Mapping, Sequence

import numpy as np

from onnxscope import text
from onnxscope.operators.reading import Index, Reading, Site, summed
from onnxscope.operators.windows import taps, transposed_taps
from onnxscope.tensors import Array

Labels = Sequence[Hashable]

_QUANTISED = {
    **dict.fromkeys(("MatMulInteger", "ConvInteger"), (1, (2,), (3,), ())),
    **dict.fromkeys(("QLinearMatMul", "QLinearConv"), (3, (1, 2), (4, 5), (6, 7))),
}
"""The position of the second operand, and those of the scales and zero points of the first, second and result."""


def matmul(site: Site, index: Index) -> Reading:
    right, *parameters = _QUANTISED.get(site.node.op, (1, (), (), ()))
    ranks = len(site.dims(0)), len(site.dims(right))
    first, second = (
        [*range(2 - rank, 0), *axes] if rank > 1 else "k" for rank, axes in zip(ranks, ("ik", "kj"), strict=True)
    )
    result = [*range(2 - max(ranks), 0), *"i" * (ranks[0] > 1), *"j" * (ranks[1] > 1)]
    at = dict(zip(result, index, strict=True))
    sources = _contract(site, {0: first, right: second}, at)
    if site.node.op not in _QUANTISED:
        return summed(sources, f"The sum of {_products(sources)}.", (0, 1))
    for positions, own in zip(parameters, "ijj", strict=True):  # each is one value, a vector, or has every axis
        for position in filter(site.has, positions):
            rank = len(site.dims(position))
            labels = [*range(2 - rank, 0), "i", "j"] if rank > 1 else own * rank
            sources |= _contract(site, {position: labels}, {"i": 0, "j": 0, **at})
    return Reading(sources, f"The sum of {_products(sources)}, each operand less its zero point.")


def gemm(site: Site, index: Index) -> Reading:
    labels = {0: "ki" if site.get("transA") else "ik", 1: "jk" if site.get("transB") else "kj"}
    sources = _contract(site, labels, dict(zip("ij", index, strict=True))) | site.broadcast([2], index)
    alpha, beta = site.get("alpha", 1.0), site.get("beta", 1.0)
    words = f"The sum of {_products(sources)}{'' if alpha == 1 else f' times {text.number(alpha)}'}"
    words += f", plus the bias{'' if beta == 1 else f' times {text.number(beta)}'}." if 2 in sources else "."
    biased = 2 in sources and beta != 0
    return summed(sources, words, (0, 1), finish=lambda total, of: alpha * total + (beta * of[2][0] if biased else 0))


def einsum(site: Site, index: Index) -> Reading:
    given, arrow, result = site.get("equation").replace(" ", "").partition("->")
    if not arrow:
        result = "..." * ("..." in given) + "".join(sorted(c for c in given if c.isalpha() and given.count(c) == 1))

    def spelled(term: str, rank: int) -> Labels:
        before, _, after = term.partition("...")
        return [*before, *range(len(before) + len(after) - rank, 0), *after]

    labels = {position: spelled(term, len(site.dims(position))) for position, term in enumerate(given.split(","))}
    sources = _contract(site, labels, dict(zip(spelled(result, len(index)), index, strict=True)))
    return summed(sources, f"The sum of {_products(sources)}.", tuple(labels))


def convolution(site: Site, index: Index) -> Reading:
    right, *parameters = _QUANTISED.get(site.node.op, (1, (), (), ()))
    (sample, channel, *place), (first, depth, *kernel) = index, site.dims(right)
    groups, transposed = site.get("group", 1), site.node.op == "ConvTranspose"
    group, member = divmod(channel, site.shape[1] // groups)
    inside, used = zip(*(transposed_taps if transposed else taps)(site, kernel, place), strict=True)
    width = first // groups if transposed else depth
    channels = range(group * width, (group + 1) * width)
    weights = site.at(right, *((channels, member) if transposed else (channel, range(width))), *used)
    sources = {0: site.at(0, sample, channels, *inside), right: weights}
    left_out = width * math.prod(kernel) - weights.size
    words = f"The sum of {_products(sources)}"
    words += f" ({left_out:,} more fall in the padding)" if left_out and not transposed else ""
    if site.node.op in _QUANTISED:
        sources |= site.each([*(position for each in parameters for position in each), 8], channel)
        return Reading(sources, f"{words}, each operand less its zero point.")
    if not site.has(2):
        return summed(sources, f"{words}.", (0, 1))
    sources |= site.each([2], channel)
    return summed(sources, f"{words}, plus the bias.", (0, 1), finish=lambda total, values: total + values[2][0])


def _products(sources: Mapping[int, Array]) -> str:
    return text.count(sources[0].size, "product")


def _contract(site: Site, labels: Mapping[int, Labels], at: Mapping[Hashable, int]) -> dict[int, Array]:
    """Each operand's element in every term. The labels that are not in `at` are summed over."""
    lengths: dict[Hashable, int] = {}
    for position, own in labels.items():
        for label, length in zip(own, site.dims(position), strict=True):
            if label not in at and lengths.get(label, 1) == 1:
                lengths[label] = length
    count = math.prod(lengths.values())
    free = dict(zip(lengths, np.indices(tuple(lengths.values())).reshape(len(lengths), count), strict=True))
    found = {}
    for position, own in labels.items():
        found[position] = np.zeros(count, np.int64)
        for label, length in zip(own, site.dims(position), strict=True):
            found[position] = found[position] * length + (at[label] if label in at else free[label]) % max(length, 1)
    return found
