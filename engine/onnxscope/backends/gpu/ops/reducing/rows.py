"""Maps each element by statistics of its row: all that Softmax and the normalisations do."""

import math
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from numpy.typing import DTypeLike

from onnxscope.backends.gpu.device import Device
from onnxscope.backends.gpu.ops.common.layout import broadcast_strides, coalesce
from onnxscope.backends.gpu.ops.elementwise.pointwise import VARIABLES, pointwise
from onnxscope.backends.gpu.ops.reducing.fold import CHUNK, Fold, reduce
from onnxscope.backends.gpu.tensor import GpuTensor

_GROUP = 128
_SHARE = 6
"""The most elements of a short row that one invocation takes on hardware."""
_LONGEST_ROW = 4096
"""For one dispatch. A longer row is better shared among several work groups."""


class Statistic(NamedTuple):
    """The expressions are those of `reduce`, in which b and c are the `last_two` statistics before this one."""

    fold: Fold
    term: str = "a"
    finish: str = "a"


def last_two(
    gpu: Device, x: GpuTensor, axes: Collection[int], statistics: Sequence[Statistic], params: Sequence[float] = ()
) -> list[GpuTensor]:
    """Takes the statistics in turn, and returns the last two, or the only one."""
    given: list[GpuTensor] = []
    for fold, term, finish in statistics:
        given = [*given[-1:], reduce(gpu, x, axes, fold, term=term, finish=finish, given=given, params=params)]
    return given


def normalize(
    gpu: Device,
    x: GpuTensor,
    axes: Collection[int],
    statistics: Sequence[Statistic],
    expression: str,
    *operands: GpuTensor,
    params: Sequence[float] = (),
    dtype: DTypeLike | None = None,
) -> GpuTensor:
    """`pointwise` over x, the `last_two` statistics, and up to two `operands` that broadcast to x.

    Short rows of floats that lie along the last axes take one dispatch for all of it.
    """
    front, y = x.rank - len(axes), gpu.empty(x.shape, x.dtype if dtype is None else dtype)
    count, strides = math.prod(x.shape[front:]), [broadcast_strides(each.shape, x.rank) for each in operands]
    walk, steps = coalesce(x.shape[front:], [own[front:] for own in strides])
    along_rows = min(axes, default=front) == front and len(walk) == 1 and not any(any(own[:front]) for own in strides)
    if not (along_rows and 0 < count <= _LONGEST_ROW and all(t.storage.glsl == "float" for t in (x, y, *operands))):
        given = last_two(gpu, x, axes, statistics, params)
        return pointwise(gpu, expression, x, *given, *operands, params=params, dtype=dtype)
    # Barriers are slow in software, so there an invocation takes as many elements as it may.
    team = min(1 << ((count - 1) // (CHUNK if gpu.software else _SHARE)).bit_length(), _GROUP)
    rows = x.size // count
    monoids = [statistic.fold.defines(x) for statistic in statistics]
    letters = VARIABLES[1 + min(len(statistics), 2) :]
    gpu.launch(
        "ops/reducing/rows.glsl",
        reads={"x": x, **{f"operand{i}": operand for i, operand in enumerate(operands)}},
        writes={"y": y},
        groups=-(-rows * team // _GROUP),
        local_size=_GROUP,
        defines={
            "STATISTICS": len(statistics),
            "IDENTITY": _by_turn(monoid["IDENTITY"] for monoid in monoids),
            "COMBINE": _by_turn(monoid["COMBINE"] for monoid in monoids),
            "TERM": _by_turn(statistic.term for statistic in statistics),
            "FINISH": _by_turn(statistic.finish for statistic in statistics),
            "EXPRESSION": expression,
            **{f"OPERAND{i}": letters[i] for i in range(len(operands))},
        },
        uniforms={"rows": rows, "count": count, "team": team, "steps": steps, "p": params},
    )
    return y


def _by_turn(expressions: Iterable[str]) -> str:
    *earlier, last = (f"float({expression})" for expression in expressions)
    return "".join(f"turn == {turn} ? {expression} : " for turn, expression in enumerate(earlier)) + last
