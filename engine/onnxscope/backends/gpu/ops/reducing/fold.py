"""Folds a tensor along axes, or along a window that slides over one: all that reductions and pools do."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from onnxscope.backends.gpu.device import Device
from onnxscope.backends.gpu.ops.common.layout import around, with_dim
from onnxscope.backends.gpu.ops.movement.strided import permute
from onnxscope.backends.gpu.tensor import GpuTensor
from onnxscope.tensors import DType, Shape, is_float

CHUNK = 128
"""The most that one invocation folds. It keeps loops short, and a long sum's rounding error nearly that of a tree."""

_GROUP = 128
_WARP = 32


@dataclass(frozen=True)
class Fold:
    """An associative and commutative operation: `combine` is GLSL in a and b, and `identity` its neutral element."""

    combine: str
    identity: Callable[[DType], float]

    def defines(self, y: GpuTensor) -> dict[str, str]:
        """COMBINE and IDENTITY, for a shader that includes `ops/common/monoid.glsl`."""
        value = self.identity(y.dtype)
        literal = {math.inf: "INF", -math.inf: "-INF"}.get(value)
        if literal is None:
            # From its bits, because the most negative integer has no literal.
            bits = 8 * y.storage.dtype.itemsize
            literal = f"{int(value) % (1 << bits)}{'ul' if y.storage.glsl.endswith('64_t') else 'u'}"
        return {"COMBINE": self.combine, "IDENTITY": literal}


def _limits(dtype: DType) -> tuple[float, float]:
    if is_float(dtype):
        return -math.inf, math.inf
    return (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)


SUM = Fold("a + b", lambda _: 0)
PRODUCT = Fold("a * b", lambda _: 1)
MAX = Fold("BELOW(a, b) ? b : a", lambda dtype: _limits(dtype)[0])
MIN = Fold("IS_NAN(b) || (!IS_NAN(a) && b < a) ? b : a", lambda dtype: _limits(dtype)[1])


@dataclass(frozen=True)
class Window:
    """At each of its `positions` it covers the indices `position * stride - pad + tap * dilation` that exist."""

    taps: int
    positions: int = 1
    stride: int = 1
    dilation: int = 1
    pad: int = 0


def slide(
    gpu: Device,
    x: GpuTensor,
    axis: int,
    window: Window,
    fold: Fold,
    *,
    term: str = "a",
    finish: str = "a",
    given: Sequence[GpuTensor] = (),
    beside: GpuTensor | None = None,
    params: Sequence[float] = (),
    dtype: DTypeLike | None = None,
) -> GpuTensor:
    """Folds the `term` of each element under the window, in `dtype` or else x's type, and applies `finish`.

    In `term`, a is the element, `index` its place on the axis, `at` its flat offset, and `beside[at]` its partner in a
    tensor of x's shape. In `finish`, a is the folded value and `count` the window's taps. Both may read up to two
    tensors of the result's shape, `given`, as b and c, and `params` as p[0] to p[3].
    """
    shape, count = with_dim(x.shape, axis, window.positions), window.taps
    _, length, inner = around(x.shape, axis)
    extras = {f"given{i}": tensor for i, tensor in enumerate(given)} | ({"beside": beside} if beside else {})
    while True:
        team = _team(gpu, window.taps, inner)
        pieces = max(1, -(-window.taps // (team * CHUNK)))
        y = gpu.empty((math.prod(shape) * pieces,), x.dtype if dtype is None else dtype)
        # NVIDIA's compiler fails on a local array of 64-bit elements.
        ahead = not gpu.software and window.taps >= 8 and x.storage.bits == "uint"
        shares = {"pieces": pieces, "team": team, "results": y.size}
        gpu.launch(
            "ops/reducing/fold.glsl",
            reads={"x": x, **extras},
            writes={"y": y},
            threads=y.size if team == 1 else None,
            steps=min(window.taps, CHUNK),
            groups=-(-y.size * team // _GROUP),
            local_size=_GROUP,
            defines={
                **fold.defines(y),
                "TERM": term,
                "FINISH": finish if pieces == 1 else "a",
                "GIVEN": len(given),
                "TEAMS": team > 1,
                "AHEAD": 8 if ahead else 1,
            },
            uniforms={**vars(window), **shares, "extent": length, "inner": inner, "count": count, "p": params},
        )
        if pieces == 1:
            return y.reshape(*shape)
        x, length, window, term = y, pieces, Window(pieces), "a"


def _team(gpu: Device, taps: int, inner: int) -> int:
    """How many invocations fold one row. Barriers are slow in software, and columns lie side by side already."""
    return 1 if gpu.software or inner > 1 else min(1 << max(taps.bit_length() - 5, 0), _WARP)


def reduce(
    gpu: Device,
    x: GpuTensor,
    axes: Collection[int],
    fold: Fold,
    *,
    term: str = "a",
    finish: str = "a",
    given: Sequence[GpuTensor] = (),
    params: Sequence[float] = (),
    dtype: DTypeLike | None = None,
) -> GpuTensor:
    """Folds whole axes, which are not negative and are kept with size 1. The keywords are those of `slide`."""
    shape = kept_shape(x.shape, axes)
    length = math.prod(x.shape[axis] for axis in axes)
    last = max(axes, default=-1)
    # Side by side the axes are one. If they are so already, this copies nothing.
    order = sorted(range(x.rank), key=lambda axis: (axis > last, axis in axes))
    lanes = permute(gpu, x, order).reshape(math.prod(shape[: last + 1]), length, math.prod(shape[last + 1 :]))
    y = slide(gpu, lanes, 1, Window(length), fold, term=term, finish=finish, given=given, params=params, dtype=dtype)
    return y.reshape(*shape)


def locate(gpu: Device, x: GpuTensor, axes: Collection[int], extreme: GpuTensor, *, last: bool = False) -> GpuTensor:
    """Where along the axes x first, or last, holds `extreme`: its MAX or MIN. As int32."""
    fold, miss = (MAX, "-1") if last else (MIN, "extent")
    return reduce(gpu, x, axes, fold, term=f"SAME(a, b) ? index : {miss}", given=[extreme], dtype=np.int32)


def kept_shape(shape: Shape, axes: Collection[int]) -> Shape:
    return tuple(1 if axis in axes else dim for axis, dim in enumerate(shape))
