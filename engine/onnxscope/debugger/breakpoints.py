"""Conditions on a step's record. A run stops after the step that meets one, so that its results are on show."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from onnxscope import text
from onnxscope.debugger.records import StepRecord
from onnxscope.errors import InputError
from onnxscope.model import Node

STATISTICS = ("max_abs", "minimum", "maximum", "mean", "deviation", "nans", "infs", "zeros")


@dataclass(frozen=True)
class Breakpoint:
    """Two with the same description are the same breakpoint."""

    description: str
    hit: Callable[[StepRecord], bool] = field(compare=False, repr=False)
    node: Node | None = None

    def __str__(self) -> str:
        return self.description


def at_node(node: Node) -> Breakpoint:
    return Breakpoint(f"node {node.name}", lambda record: record.node is node, node)


def on_op(op: str) -> Breakpoint:
    return Breakpoint(f"every {op}", lambda record: op in (record.node.op, record.node.kind))


def on_name(pattern: str) -> Breakpoint:
    """`*` and `?` are wildcards, as in file names."""
    return Breakpoint(f"names like {pattern}", lambda record: fnmatchcase(record.node.name, pattern))


def on_nonfinite() -> Breakpoint:
    """Where a NaN or an inf is born, and not at each of the nodes that pass it on."""
    return Breakpoint("a new NaN or inf", lambda record: any(lane.new_nonfinite for lane in record.lanes.values()))


def on_suspect() -> Breakpoint:
    return Breakpoint("local error past tolerance", lambda record: record.suspect)


def on_statistic(name: str, above: float = math.inf, below: float = -math.inf) -> Breakpoint:
    """On any output in either lane. A Constant belongs to the nodes that use it, and does not count."""
    if name not in STATISTICS:
        raise InputError(f"There is no statistic {name!r}. Choose one of: {', '.join(STATISTICS)}.")
    bounds = [f"{word} {text.number(x)}" for word, x in (("over", above), ("under", below)) if math.isfinite(x)]
    if not bounds:
        raise InputError(f"A breakpoint on {name} needs a bound.")

    def hit(record: StepRecord) -> bool:
        outputs = (output for lane in record.lanes.values() for output in lane.outputs if output)
        values = (getattr(output.statistics, name) for output in outputs if output.statistics)
        return not record.node.is_constant and any(value > above or value < below for value in values)

    return Breakpoint(f"{name.replace('_', ' ')} {' or '.join(bounds)}", hit)
