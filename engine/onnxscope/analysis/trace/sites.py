"""Puts the operator table's rules to a node's real operands."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from onnxscope import text
from onnxscope.backends.cpu.backend import CpuBackend
from onnxscope.debugger import Run, StepRecord
from onnxscope.errors import InputError, NodeError
from onnxscope.model import Node
from onnxscope.operators.reading import Index, Reading, Site, Values, unknown
from onnxscope.operators.table import operator
from onnxscope.tensors import Array, Shape, Value, is_float, is_numeric, to_host


def site_of(
    cpu: CpuBackend,
    node: Node,
    shapes: Sequence[Shape | None],
    value: Callable[[int], Value],
    output: int,
    shape: Shape,
) -> Site:
    alone = replace(node, id=-1)

    def run(inputs: Sequence[Any]) -> Any:
        return cpu.run(alone, inputs)[0][output]

    return Site(node, shapes, cache(lambda position: to_host(value(position))), output, shape, run)


def read(site: Site, index: Index) -> Reading:
    """A lane may have run a node that the specification forbids, and then no rule holds."""
    tensors = all(site.has(position) for position, name in enumerate(site.node.inputs) if name)
    try:
        return (operator(site.node.kind).reads if tensors and not site.node.bodies else unknown)(site, index)
    except (NodeError, ValueError, LookupError, TypeError, ZeroDivisionError):
        return unknown(site, index)


def gather(array: Array, flat: Array | None) -> Array:
    """All of it, if no indices are given. Floats become float64."""
    values = array.ravel() if flat is None else np.asarray(array.flat[flat])
    return values.astype(np.float64) if is_float(values.dtype) else values


def worked(reading: Reading, values: Values) -> Mapping[str, float]:
    """Empty if the element cannot be worked out from its sources alone."""
    if not reading.work or not all(is_numeric(each.dtype) for each in values.values()):
        return {}
    try:
        with np.errstate(all="ignore"):
            return {name: float(quantity) for name, quantity in reading.work(values).items()}
    except (NodeError, ValueError):  # The operator has no float64, or makes text.
        return {}


def unravel(flat: int, shape: Shape) -> Index:
    return tuple(map(int, np.unravel_index(flat, shape)))


def checked(name: str, index: Sequence[int], shape: Shape | None) -> Index:
    """With those that count from the end turned round."""
    if shape is None:
        raise InputError(f"{name!r} is not a tensor, so it has no elements.")
    if len(index) != len(shape) or not all(-length <= at < length for at, length in zip(index, shape, strict=True)):
        raise InputError(f"{name!r} is {text.shape(shape)}, and has no element {list(index)}.")
    return tuple(at % length for at, length in zip(index, shape, strict=True))


def maker(run: Run, name: str, step: int | None) -> StepRecord | None:
    """The step that made what the name means at `step`, by default at the cursor. None for an input or a weight."""
    done = run.records[: run.cursor if step is None else step + 1]
    made = [record for record in reversed(done) if name in record.node.outputs]
    around = (record for record in made if record.stack == done[-1].stack[: len(record.stack)])
    return next(around, made[0] if made else None)
