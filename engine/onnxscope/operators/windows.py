"""Where a convolution's or a pool's window lies, and the pools."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from onnxscope import text
from onnxscope.operators.reading import Index, Reading, Site, summed
from onnxscope.tensors import Array


class _Axis(NamedTuple):
    length: int
    """Of the input."""
    stride: int
    offsets: Array
    """Of each tap from the window's place, with the padding before it taken off."""
    after: int
    """The padding at the end."""


def taps(site: Site, kernel: Sequence[int], place: Sequence[int]) -> Iterator[tuple[Array, Array]]:
    """For each spatial axis: the input's coordinates under the window, and the kernel's that lie on them."""
    for axis, at in zip(_axes(site, kernel), place, strict=True):
        under = at * axis.stride + axis.offsets
        used = np.flatnonzero((under >= 0) & (under < axis.length))
        yield under[used], used


def transposed_taps(site: Site, kernel: Sequence[int], place: Sequence[int]) -> Iterator[tuple[Array, Array]]:
    for axis, at in zip(_axes(site, kernel, transposed=True), place, strict=True):
        under, rest = np.divmod(at - axis.offsets, axis.stride)
        used = np.flatnonzero((rest == 0) & (under >= 0) & (under < axis.length))
        yield under[used], used


def pool(site: Site, index: Index) -> Reading:
    kernel, place = site.get("kernel_shape"), index[2:]
    sources = {0: site.at(0, *index[:2], *(inside for inside, _ in taps(site, kernel, place)))}
    count, window = sources[0].size, f"{text.count(sources[0].size, 'element')} in its window"
    if site.node.op == "AveragePool":
        if site.get("count_include_pad"):  # What `ceil_mode` adds past the pads is never counted.
            axes = zip(_axes(site, kernel), place, strict=True)
            count = math.prod(int(np.sum(at * x.stride + x.offsets < x.length + x.after)) for x, at in axes)
        return summed(sources, f"The sum of {window}, divided by {count}.", finish=lambda total, _: total / count)
    if site.node.op == "LpPool":
        p = site.get("p", 2)
        return Reading(sources, f"The {p}-norm of {window}.", lambda of: {"result": np.sum(abs(of[0]) ** p) ** (1 / p)})
    if site.output:
        return Reading(sources, f"The place of the largest of {window}.")
    return Reading(sources, f"The largest of {window}.", lambda of: {"result": np.max(of[0] * 1.0, initial=-np.inf)})


def _axes(site: Site, kernel: Sequence[int], *, transposed: bool = False) -> Iterator[_Axis]:
    rank, mode = len(kernel), site.get("auto_pad") or "NOTSET"
    strides, dilations = (site.get(name) or [1] * rank for name in ("strides", "dilations"))
    pads, extra = (site.get(name) or [0] * 2 * rank for name in ("pads", "output_padding"))
    for i, (width, source, target) in enumerate(zip(kernel, site.dims(0)[2:], site.shape[2:], strict=True)):
        before, after = (0, 0) if mode == "VALID" else (pads[i], pads[rank + i])
        if mode.startswith("SAME") or site.get("output_shape"):
            few, many = (source, target) if transposed else (target, source)
            total = max((few - 1) * strides[i] + (width - 1) * dilations[i] + 1 + extra[i] - many, 0)
            before = total // 2 if mode == "SAME_UPPER" else total - total // 2
            after = total - before
        yield _Axis(source, strides[i], np.arange(width) * dilations[i] - before, after)
