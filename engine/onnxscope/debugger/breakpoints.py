"""Conditions on a step's record. A run stops after the step that meets one, so that its results are on show."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

from onnxscope import text
from onnxscope.debugger.records import StepRecord
from onnxscope.errors import InputError
from onnxscope.model import Model, Node

STATISTICS = ("max_abs", "minimum", "maximum", "mean", "deviation", "nans", "infs", "zeros")


@dataclass(frozen=True)
class Breakpoint:
    """Two with the same description are the same breakpoint."""

    description: str
    hit: Callable[[StepRecord], bool] = field(compare=False, repr=False)
    recipe: tuple[Any, ...] = field(compare=False, repr=False)
    """Plain values, from which `remake` makes it again."""
    node: Node | None = None

    def __str__(self) -> str:
        return self.description


def at_node(node: Node) -> Breakpoint:
    return Breakpoint(f"node {node.name}", lambda record: record.node is node, ("node", node.id, node.name), node)


def on_op(op: str) -> Breakpoint:
    return Breakpoint(f"every {op}", lambda record: op in (record.node.op, record.node.kind), ("op", op))


def on_name(pattern: str) -> Breakpoint:
    """`*` and `?` are wildcards, as in file names."""
    return Breakpoint(f"names like {pattern}", lambda record: fnmatchcase(record.node.name, pattern), ("name", pattern))


def on_nonfinite() -> Breakpoint:
    """Where a NaN or an inf is born, and not at each of the nodes that pass it on."""
    return Breakpoint(
        "a new NaN or inf", lambda record: any(lane.new_nonfinite for lane in record.lanes.values()), ("nonfinite",)
    )


def on_suspect() -> Breakpoint:
    return Breakpoint("local error past tolerance", lambda record: record.suspect, ("suspect",))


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

    return Breakpoint(f"{name.replace('_', ' ')} {' or '.join(bounds)}", hit, ("statistic", name, above, below))


def remake(recipe: Sequence[Any], model: Model) -> Breakpoint:
    """For a model that may have been exported again. Raises InputError if its node is gone."""

    def on_node(number: int, name: str) -> Breakpoint:
        node = model.nodes.get(number)
        return at_node(node if node and node.name == name else model.find(name))

    makers: dict[str, Callable[..., Breakpoint]] = {"node": on_node, "op": on_op, "name": on_name}
    makers |= {"nonfinite": on_nonfinite, "suspect": on_suspect, "statistic": on_statistic}
    return makers[recipe[0]](*recipe[1:])
