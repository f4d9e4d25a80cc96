"""Walks a graph in running order, into If, Loop, Scan, SequenceMap and the model's functions."""

from __future__ import annotations

from collections.abc import Callable, Collection, Generator, Mapping, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, Protocol, TypeVar

import numpy as np
from msgspec import Struct

from onnxscope import text
from onnxscope.errors import NodeError
from onnxscope.lanes.history import Call, History, Slot
from onnxscope.model import Graph, Node
from onnxscope.tensors import Array, to_host

MAX_TRIPS = 1_000_000
STOPPED = "so it was stopped."
_GRACE = 50
"""A Loop in lane B is stopped at twice A's iterations and this many more."""


@dataclass(frozen=True, slots=True)
class Level:
    """One level of the call stack."""

    node: Node
    body: str
    iteration: int | None = None

    def __str__(self) -> str:
        return f"{self.node.name} {self.body if self.iteration is None else f'iteration {self.iteration}'}"


Stack = tuple[Level, ...]
Operands = tuple[Slot | None, ...]


class Task(Struct, frozen=True, eq=False):
    """One step of one lane. A node with a body has its step after those of the body."""

    node: Node
    stack: Stack
    inputs: Operands
    """The node's inputs, and then whatever else a second model reads for it."""
    outputs: Operands
    """What later nodes read: the call's results, unless the user has replaced them."""
    call: Call | None
    """None if the node's work was done by the steps of its body."""
    outcome: str = ""
    """The branch it took, or its number of iterations."""

    @property
    def results(self) -> Operands:
        """What the node itself gave, whatever the user has put in their place."""
        return self.call.outputs if self.call else self.outputs


Calls = dict[Node, Call]
Reader = Callable[[Mapping[str, Slot | None]], Operands]
Entry = tuple[Node, Reader, "Callable[..., Walk[Outcome]] | None", list[str]]
"""A node, what picks its inputs from a scope, how to step through its bodies, and the names that expire with it."""


def schedule(graph: Graph, context: Mapping[Node, tuple[str, ...]]) -> list[Entry]:
    """What is the same each time that a graph is walked."""
    entries, needed = [], {"", *graph.weights, *(output.name for output in graph.outputs)}
    for node in reversed(graph.nodes):
        more, expiring = context.get(node, ()), []
        for name in node.reads + more + node.outputs:
            if name not in needed:
                needed.add(name)
                expiring.append(name)
        enter = _function if "function" in node.bodies else _CONTROL.get(node.kind)
        entries.append((node, _reader(node.inputs + more), enter, expiring))
    return entries[::-1]


def _reader(names: tuple[str, ...]) -> Reader:
    if len(names) == 1:
        return lambda scope: (scope[names[0]],)
    return itemgetter(*names) if names else lambda _: ()


class Machine(Protocol):
    """What the walk needs of a lane."""

    history: History
    trips: dict[tuple[Node, Stack, int], int]

    @property
    def frame(self) -> int: ...

    @property
    def edited(self) -> Collection[str]:
        """The names that the user has replaced, in any place."""

    def trip_limit(self, loop: Node, stack: Stack) -> int | None: ...

    def schedule(self, graph: Graph) -> Sequence[Entry]: ...

    def enters(self, node: Node) -> bool:
        """Whether it runs a node's bodies step by step."""

    def calls_at(self, stack: Stack) -> Calls:
        """Those that it has made there, in this frame."""

    def call(self, node: Node, stack: Stack, inputs: Operands, calls: Calls) -> Call:
        """For a node that has none in `calls` yet, or one on other inputs."""

    def helper(self, op: str, inputs: Sequence[Slot], **attributes: Any) -> Slot:
        """The result of an operator that is no step of the model, computed and retained."""

    def literal(self, value: int | bool) -> Slot: ...

    def constant(self, array: Array) -> Slot: ...

    def given(self, graph: Graph, stack: Stack, arguments: Mapping[str, Slot]) -> Mapping[str, Slot | None]:
        """Notes that a graph begins, and returns its weights and arguments with the user's replacements."""

    def replaced(self, stack: Stack, names: Sequence[str], slots: Operands) -> Operands:
        """With the user's replacements."""


Result = TypeVar("Result")
Walk = Generator[Task, None, Result]
Scope = Mapping[str, Slot]
Outcome = tuple[list[Slot], str]


def walk(lane: Machine, graph: Graph, stack: Stack, arguments: Scope, outer: Scope) -> Walk[list[Slot]]:
    """Yields each task before it runs. The slots it returns are retained, for the caller to release."""
    history, calls, edited = lane.history, lane.calls_at(stack), lane.edited
    scope: dict[str, Any] = {"": None, **outer, **lane.given(graph, stack, arguments)}
    try:
        for held in filter(None, scope.values()):
            history.retain(held)
        for node, read, enter, expiring in lane.schedule(graph):
            inputs = read(scope)
            if enter and lane.enters(node):
                results, outcome = yield from enter(_Site(lane, node, stack, scope), *inputs[: len(node.inputs)])
                call, outputs = None, _named(node, results, history)
            else:
                if not (call := calls.get(node)) or call.inputs != inputs:
                    call = lane.call(node, stack, inputs, calls)
                outputs, outcome = call.outputs, ""
            if edited:
                outputs = lane.replaced(stack, node.outputs, outputs)
            for position, slot in enumerate(outputs):
                if slot:
                    scope[node.outputs[position]] = slot
                    slot.uses += 1
            if not call:
                history.release_all(results)
            yield Task(node, stack, inputs, outputs, call, outcome)
            for name in expiring:
                history.release(scope.pop(name))
        returned = [scope[output.name] for output in graph.outputs]
        for result in returned:
            history.retain(result)
        return returned
    finally:
        history.release_all(scope.values())


def _named(node: Node, results: list[Slot], history: History) -> Operands:
    if len(results) < len(node.outputs):
        history.release_all(results)
        raise NodeError(f"{node} has {len(node.outputs)} outputs, but its body gives {len(results)}.")
    return tuple(slot if name else None for name, slot in zip(node.outputs, results, strict=False))


class _Site(Struct, frozen=True):
    """A node with bodies, at the place where it runs."""

    lane: Machine
    node: Node
    stack: Stack
    scope: Scope

    def run(self, body: str, arguments: Sequence[Slot | None], iteration: int | None = None) -> Walk[list[Slot]]:
        graph = self.body(body)
        if len(arguments) != len(graph.inputs) or None in arguments:
            raise NodeError(f"{self.node} gives {len(arguments)} values to a body that takes {len(graph.inputs)}.")
        named = {parameter.name: slot for parameter, slot in zip(graph.inputs, arguments, strict=True) if slot}
        captured = {name: self.scope[name] for name in graph.captures}
        return walk(self.lane, graph, (*self.stack, Level(self.node, body, iteration)), named, captured)

    def body(self, name: str) -> Graph:
        if name not in self.node.bodies:
            raise NodeError(f"{self.node} has no {name}.")
        return self.node.bodies[name]

    def scalar(self, slot: Slot | None) -> Any:
        array = to_host(self.lane.history.value(slot))
        if not isinstance(array, np.ndarray) or array.size != 1:
            raise NodeError(f"{self.node} needs a single value for its condition or trip count.")
        return array.item()

    def join(self, items: Sequence[Slot], output: int, axis: int = 0) -> Slot:
        """Joins the values that the body's `output` had along a new axis, and releases them."""
        if not items:
            declared = self.body("body").outputs[output]
            dims = [dim if isinstance(dim, int) else 0 for dim in declared.shape or ()]
            dims.insert(axis % (len(dims) + 1), 0)
            return self.lane.helper("Identity", [self.lane.constant(np.zeros(dims, declared.dtype or np.float32))])
        rows = [self.lane.helper("Unsqueeze", [item], axes=[axis]) for item in items]
        stacked = self.lane.helper("Concat", rows, axis=axis)
        self.lane.history.release_all([*items, *rows])
        return stacked


def _function(site: _Site, *inputs: Slot | None) -> Walk[Outcome]:
    return (yield from site.run("function", [slot for slot in inputs if slot])), ""


def _if(site: _Site, condition: Slot | None = None, *_: Slot | None) -> Walk[Outcome]:
    branch = "then_branch" if site.scalar(condition) else "else_branch"
    return (yield from site.run(branch, [])), branch


def _loop(
    site: _Site, limit: Slot | None = None, condition: Slot | None = None, *initial: Slot | None
) -> Walk[Outcome]:
    lane, carried = site.lane, len(initial) + 1
    trips = site.scalar(limit) if limit else None
    state = [condition or lane.literal(True), *filter(None, initial)]
    for slot in state:
        lane.history.retain(slot)
    rows: list[list[Slot]] = []
    if (trips is None or trips > MAX_TRIPS) and site.scalar(state[0]) and _never_stops(site.body("body")):
        raise NodeError(f"{site.node} would run more than {MAX_TRIPS:,} iterations, which is the limit.")
    # Like onnxruntime, this obeys the body's condition even where the node has none of its own.
    while (trips is None or len(rows) < trips) and site.scalar(state[0]):
        if len(rows) == MAX_TRIPS:
            raise NodeError(f"{site.node} has not ended after {MAX_TRIPS:,} iterations, which is the limit.")
        if (usual := lane.trip_limit(site.node, site.stack)) is not None and len(rows) >= 2 * usual + _GRACE:
            raise NodeError(
                f"{site.node} ends after {text.count(usual, 'iteration')} in lane A, but its condition is still "
                f"true after {len(rows):,} in lane B, {STOPPED}"
            )
        results = yield from site.run("body", [lane.literal(len(rows)), *state], len(rows))
        lane.history.release_all(state)
        state = results[:carried]
        rows.append(results[carried:])
    lane.trips[site.node, site.stack, lane.frame] = len(rows)
    lane.history.release(state[0])
    scanned = range(carried, len(site.body("body").outputs))
    stacks = [site.join([row[output - carried] for row in rows], output) for output in scanned]
    return [*state[1:], *stacks], text.count(len(rows), "iteration")


def _never_stops(body: Graph) -> bool:
    """Whether a Loop's body hands its condition back as it came, or as a constant true."""
    name = body.outputs[0].name if body.outputs else ""
    while (source := body.producers.get(name)) and source.kind == "Identity" and source.inputs:
        name = source.inputs[0]
    return bool(body.constants[name].all()) if name in body.constants else name in [s.name for s in body.inputs[1:2]]


def _scan(site: _Site, *inputs: Slot | None) -> Walk[Outcome]:
    if site.node.opset >= 9:
        return (yield from _scan_once(site, list(filter(None, inputs)), 0))
    # Opset 8 has a batch axis in front of every tensor.
    if inputs[0]:
        raise NodeError(f"{site.node}: the sequence_lens of opset 8 is not supported. Convert the model to opset 9.")
    tensors, rows = list(filter(None, inputs)), []
    for row in range(_length(site, tensors[-1], 0)):
        items = [site.lane.helper("Gather", [tensor, site.lane.literal(row)]) for tensor in tensors]
        rows.append((yield from _scan_once(site, items, row * _length(site, items[-1], 0)))[0])
        site.lane.history.release_all(items)
    return [site.join(column, i) for i, column in enumerate(zip(*rows, strict=True))], f"a batch of {len(rows)}"


def _scan_once(site: _Site, inputs: list[Slot], first_iteration: int) -> Walk[Outcome]:
    lane, attributes = site.lane, site.node.attributes
    carried = len(inputs) - attributes.get("num_scan_inputs", 0)
    state, scanned = inputs[:carried], inputs[carried:]

    def setting(name: str, position: int) -> int:
        values = attributes.get(name, ())
        return int(values[position]) if position < len(values) else 0

    lengths = {_length(site, tensor, setting("scan_input_axes", i)) for i, tensor in enumerate(scanned)}
    if len(lengths) != 1:
        raise NodeError(f"{site.node} needs scan inputs of one length, but has the lengths {sorted(lengths)}.")
    length, rows = lengths.pop(), []
    if length > MAX_TRIPS:
        raise NodeError(f"{site.node} would run {length:,} iterations, past the limit of {MAX_TRIPS:,}.")
    for slot in state:
        lane.history.retain(slot)
    for step in range(length):
        items = []
        for i, tensor in enumerate(scanned):
            index = length - 1 - step if setting("scan_input_directions", i) or setting("directions", i) else step
            items.append(lane.helper("Gather", [tensor, lane.literal(index)], axis=setting("scan_input_axes", i)))
        results = yield from site.run("body", [*state, *items], first_iteration + step)
        lane.history.release_all([*state, *items])
        state = results[:carried]
        rows.append(results[carried:])
    for i in range(len(site.body("body").outputs) - carried):
        column = [row[i] for row in (reversed(rows) if setting("scan_output_directions", i) else rows)]
        state.append(site.join(column, carried + i, setting("scan_output_axes", i)))
    return state, text.count(length, "iteration")


def _length(site: _Site, slot: Slot, axis: int) -> int:
    shape = getattr(site.lane.history.value(slot), "shape", ())
    if not -len(shape) <= axis < len(shape):
        raise NodeError(f"{site.node} scans axis {axis} of a value of rank {len(shape)}.")
    return int(shape[axis])


def _sequence_map(site: _Site, *inputs: Slot | None) -> Walk[Outcome]:
    lane, rows = site.lane, []
    values = {slot: lane.history.value(slot) for slot in inputs if slot}
    lengths = {len(value) for value in values.values() if isinstance(value, list)}
    if len(lengths) != 1:
        raise NodeError(f"{site.node} needs sequences of one length, but has the lengths {sorted(lengths)}.")
    for step in range(lengths.pop()):
        items = {
            slot: lane.helper("SequenceAt", [slot, lane.literal(step)])
            for slot, value in values.items()
            if isinstance(value, list)
        }
        rows.append((yield from site.run("body", [items.get(slot, slot) for slot in inputs if slot], step)))
        lane.history.release_all(list(items.values()))
    columns = [[row[i] for row in rows] for i in range(len(site.node.outputs))]
    results = [lane.helper("SequenceConstruct" if column else "SequenceEmpty", column) for column in columns]
    lane.history.release_all([slot for row in rows for slot in row])
    return results, text.count(len(rows), "iteration")


_CONTROL: dict[str, Callable[..., Walk[Outcome]]] = {
    "If": _if,
    "Loop": _loop,
    "Scan": _scan,
    "SequenceMap": _sequence_map,
}
