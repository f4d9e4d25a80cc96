"""Finds, on the worker, the tensor that the panel is to show."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx

from onnxscope.debugger import Stepper
from onnxscope.debugger.records import LaneName
from onnxscope.errors import InputError
from onnxscope.model import Node
from onnxscope.tensors import Array, DeviceTensor, Difference, Statistics, Value, difference, summarise, to_host
from onnxscope.tensors.summary import describe


@dataclass(frozen=True)
class Port:
    """One of a node's tensors."""

    name: str
    kind: str
    """in, weight or out."""
    parameter: str
    """What the operator's specification calls it."""


@dataclass(frozen=True)
class Side:
    """One lane's value, in a form that can be sliced."""

    tensor: Array | DeviceTensor
    statistics: Statistics | None
    """None for text."""


@dataclass(frozen=True, eq=False)
class Subject:
    name: str
    ports: tuple[Port, ...]
    sides: dict[LaneName, Side]
    absent: dict[LaneName, str]
    """Why each other lane has nothing to show."""
    description: str = ""
    items: int = 0
    """The length of a sequence, of which `sides` hold one item."""
    difference: Difference | None = None
    """None unless the lanes can be compared element by element."""
    differs: bool = False
    """By more than the tolerance."""

    @property
    def tested(self) -> Side:
        """Lane B's, if it has one."""
        return self.sides.get("b") or self.sides["a"]

    @property
    def statistics(self) -> list[Statistics]:
        """Lane B's first. Empty unless there are numbers to draw."""
        found = [side.statistics for side in reversed(self.sides.values())]
        return [each for each in found if each] if all(found) else []

    @property
    def fault_at(self) -> int | None:
        """The flat index, in `tested`, of the element to look at first."""
        if self.difference and self.differs:
            return self.difference.worst_at
        return self.statistics[0].first_nonfinite_at if self.statistics else None


def read_subject(stepper: Stepper, node: Node, step: int | None, name: str | None, item: int = 0) -> Subject:
    """With no name: the node's first output, or before it has run, the first input that has a value."""
    if step is not None and step >= len(stepper.records):
        step = None
    ports = _ports(stepper, node)
    names = [name] if name else [port.name for port in sorted(ports, key=lambda port: port.kind != "out")]
    subjects = (_read(stepper, step, Subject(each, ports, {}, {}), item) for each in names)
    first = next(subjects, Subject("", ports, {}, {"a": "This node has no tensors."}))
    return first if first.description else next((each for each in subjects if each.description), first)


def _read(stepper: Stepper, step: int | None, subject: Subject, item: int) -> Subject:
    name, record = subject.name, None if step is None else stepper.records[step]
    values: dict[LaneName, Value] = {}
    absent: dict[LaneName, str] = {}
    for lane in stepper.lanes:
        if record and name in record.node.outputs and lane not in record.lanes:
            absent[lane] = record.note or f"Lane {lane.upper()} did not run this step."
            continue
        try:
            values[lane] = stepper.value(name, lane, step)
        except InputError as error:
            absent[lane] = stepper.failure if lane == "b" and stepper.failure else str(error)
    description = ", and in B ".join(dict.fromkeys(map(describe, values.values())))
    items = max((len(value) for value in values.values() if isinstance(value, list)), default=0)
    sides: dict[LaneName, Side] = {}
    for lane, value in values.items():
        tensor = _sliceable(value, max(min(item, items - 1), 0))
        if tensor is None or 0 in tensor.shape:
            absent[lane] = f"No elements: {describe(value if tensor is None else tensor)}."
        else:
            sides[lane] = Side(
                tensor, (stepper.summary(name, lane, step) if tensor is value else summarise(tensor)).statistics
            )
    subject = replace(subject, sides=sides, absent=absent, description=description, items=items)
    if len(sides) < 2 or sides["a"].tensor.shape != sides["b"].tensor.shape:
        return subject
    a, b = sides["a"].tensor, sides["b"].tensor
    found = stepper.difference(name, step) if a is values["a"] and b is values["b"] else difference(a, b)
    tolerance = record.tolerance if record else stepper.precision.node_tolerance
    return replace(subject, difference=found, differs=not found.within(tolerance))


def _sliceable(value: Value, item: int) -> Array | DeviceTensor | None:
    """A sequence's item; a map as rows of key and value; complex numbers with a last axis for their two parts."""
    if isinstance(value, list):
        return _sliceable(value[item], 0) if item < len(value) else None
    if isinstance(value, dict):
        return np.array(list(value.items()), object)
    if value is not None and value.dtype.kind == "c":
        array: Any = to_host(value)
        return np.stack([array.real, array.imag], -1)
    return value


def _ports(stepper: Stepper, node: Node) -> tuple[Port, ...]:
    inputs, outputs = [], []
    with suppress(onnx.defs.SchemaError):
        schema = onnx.defs.get_schema(node.op, node.opset, node.domain)
        inputs, outputs = [each.name for each in schema.inputs], [each.name for each in schema.outputs]
    ports: dict[str, Port] = {}
    for kind, names, parameters in (("in", node.inputs, inputs), ("out", node.outputs, outputs)):
        for position, name in enumerate(names):
            variadic = len(names) > len(parameters) and position >= len(parameters) - 1
            weight = kind == "in" and name in stepper.model.graph.constants
            port = Port(name, "weight" if weight else kind, str(position) if variadic else parameters[position])
            ports.setdefault(name, port)
    return tuple(port for name, port in ports.items() if name)
