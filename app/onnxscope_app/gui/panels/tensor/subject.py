"""Finds, on the worker, the tensor that the panel is to show."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx

from onnxscope import text
from onnxscope.analysis.frames.labels import Text
from onnxscope.debugger import Run, StepRecord
from onnxscope.debugger.records import LaneName
from onnxscope.errors import InputError
from onnxscope.inputs.tokens import Vocabulary
from onnxscope.model import Node
from onnxscope.tensors import (
    Array,
    DeviceTensor,
    Difference,
    Shape,
    Statistics,
    Value,
    difference,
    is_float,
    summarise,
    to_host,
)
from onnxscope.tensors.summary import describe
from onnxscope_app.gui.session.requests import Engine, Read

Item = Array | DeviceTensor | dict[Any, Any] | None


@dataclass(frozen=True)
class Port:
    """One of a node's tensors."""

    name: str
    kind: str
    """in, weight or out."""
    label: str


@dataclass(frozen=True)
class Side:
    """One lane's value, or the chosen item of its sequence."""

    value: Item
    tensor: Array | DeviceTensor
    """The same in a form that can be sliced."""
    statistics: Statistics | None
    """None for text."""
    plain: bool
    """`tensor` is the lane's value itself, so that its indices are the value's."""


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
    wanted_at: int | None = None
    channels_first: bool = False
    fed: bool = False
    """It is an input of the model."""
    words: Text | None = None
    vocabulary: Vocabulary | None = None
    """If its last axis has a score for each token."""
    rate: int | None = None
    """In hertz, if it is sound that was given."""

    @property
    def tested(self) -> Side:
        """Lane B's, if it has one."""
        return self.sides.get("b") or self.sides["a"]

    @property
    def shape(self) -> Shape:
        return self.tested.tensor.shape

    @property
    def statistics(self) -> list[Statistics]:
        """Lane B's first. Empty unless there are numbers to draw."""
        found = [side.statistics for side in reversed(self.sides.values())]
        return [each for each in found if each] if all(found) else []

    @property
    def real(self) -> bool:
        return is_float(self.tested.tensor.dtype)

    @property
    def signed(self) -> bool:
        """Its values lie well to both sides of zero."""
        of = self.statistics[-1]
        return min(-of.minimum, of.maximum) > of.deviation / 4 > 0

    @property
    def fault_at(self) -> int | None:
        """The flat index, in `tested`, of the element to look at first."""
        if self.wanted_at is not None and self.wanted_at < self.tested.tensor.size:
            return self.wanted_at
        if self.difference and self.differs:
            return self.difference.worst_at
        return self.statistics[0].first_nonfinite_at if self.statistics else None


def read_subject(run: Run, node: Node, step: int | None, name: str | None, item: int = 0) -> Subject:
    """With no name: the node's first output, or before it has run, the first input that has a value."""
    ports = _ports(run, node)
    names = [name] if name else [port.name for port in sorted(ports, key=lambda port: port.kind != "out")]
    subjects = (_read(run, step, Subject(each, ports, {}, {}, fed=each in run.feeds.values), item) for each in names)
    first = next(subjects, Subject("", ports, {}, {"a": "This node has no tensors."}))
    if first.description or (run.model.recorded and step is not None):
        return first
    return next((each for each in subjects if each.description), first)


@dataclass(frozen=True)
class FindPeak(Read[tuple[str, int]]):
    """The name and the flat index of the largest magnitude among a step's inputs in lane A, weights aside."""

    record: StepRecord

    def perform(self, engine: Engine) -> tuple[str, int]:
        run, node = engine.run, self.record.node
        peaks: list[tuple[float, str, int | None]] = []
        for name in filter(None, (*node.inputs, *(run.matching.context.get(node, ()) if run.matching else ()))):
            if name not in run.model.graph.constants and (of := run.summary(name, "a", self.record.index).statistics):
                peaks += (abs(of.minimum), name, of.minimum_at), (abs(of.maximum), name, of.maximum_at)
        if not (found := [(size, name, at) for size, name, at in peaks if at is not None]):
            raise InputError(f"{node} has no computed input with a finite value.")
        return max(found)[1:]


def _read(run: Run, step: int | None, subject: Subject, item: int) -> Subject:
    name, record = subject.name, None if step is None else run.records[step]
    values: dict[LaneName, Value] = {}
    absent: dict[LaneName, str] = {}
    for lane in run.lanes:
        if lane == "b" and run.matching and name in run.model.graph.producers and name not in run.matching.tensors:
            absent[lane] = "Not matched: lane B has no such tensor."
            continue
        if record and name in record.node.outputs and lane not in record.lanes:
            absent[lane] = record.note or f"Lane {lane.upper()} has no result for this step."
            continue
        try:
            values[lane] = run.value(name, lane, step)
        except InputError as error:
            absent[lane] = run.failure if lane == "b" and run.failure else str(error)
    description = ", and in B ".join(dict.fromkeys(map(describe, values.values())))
    items = max((len(value) for value in values.values() if isinstance(value, list)), default=0)
    sides: dict[LaneName, Side] = {}
    for lane, value in values.items():
        chosen = _item(value, max(min(item, items - 1), 0))
        tensor = _sliceable(chosen)
        if tensor is None or 0 in tensor.shape:
            absent[lane] = f"No elements: {describe(value if chosen is None else chosen)}."
        else:
            summary = run.summary(name, lane, step) if tensor is value else summarise(tensor)
            sides[lane] = Side(chosen, tensor, summary.statistics, tensor is value)
    first = run.model.graph.channels_first(name)
    subject = replace(subject, channels_first=first, sides=sides, absent=absent, description=description, items=items)
    if sides and name not in run.model.graph.constants:
        known, shape = run.feeds.vocabulary, subject.shape
        scores = known is not None and subject.real and shape and 0 <= shape[-1] - len(known) <= len(known) // 20
        subject = replace(
            subject, words=Text.at(run, step), vocabulary=known if scores else None, rate=run.feeds.rates.get(name)
        )
    if len(sides) < 2 or sides["a"].tensor.shape != sides["b"].tensor.shape:
        return subject
    a, b = sides["a"], sides["b"]
    found = run.difference(name, step) if a.plain and b.plain else difference(a.tensor, b.tensor)
    tolerance = record.tolerance if record else run.precision.node_tolerance
    return replace(subject, difference=found, differs=not found.within(tolerance))


def _item(value: Value, item: int) -> Item:
    if isinstance(value, list):
        return _item(value[item], 0) if item < len(value) else None
    return value


def _sliceable(value: Item) -> Array | DeviceTensor | None:
    """A map as rows of key and value; complex numbers with a last axis for their two parts."""
    if isinstance(value, dict):
        return np.array(list(value.items()), object)
    if value is not None and value.dtype.kind == "c":
        array: Any = to_host(value)
        return np.stack([array.real, array.imag], -1)
    return value


def _ports(run: Run, node: Node) -> tuple[Port, ...]:
    """An input is labelled as in the specification, unless that is a bare letter which could be taken for a lane."""
    words: dict[str, str] = {}
    with suppress(onnx.defs.SchemaError):
        parameters = onnx.defs.get_schema(node.op, node.opset, node.domain).inputs
        if len(node.inputs) <= len(parameters):
            words = {name: each.name for name, each in zip(node.inputs, parameters, strict=False) if len(each.name) > 1}
    kinds = {name: "weight" if name in run.model.graph.constants else "in" for name in node.inputs}
    kinds |= dict.fromkeys(node.outputs, "out")
    return tuple(Port(name, kind, words.get(name) or text.ending(name)) for name, kind in kinds.items() if name)
