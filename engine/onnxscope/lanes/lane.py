"""One backend working through one model."""

from __future__ import annotations

import copy
import itertools
import zlib
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec import Struct

from onnxscope import waiting
from onnxscope.backends import Backend, Execution, Placement
from onnxscope.errors import FallbackError, InputError, NodeError
from onnxscope.inputs import Feeds
from onnxscope.lanes.flow import Calls, Entry, Operands, Stack, Task, Walk, schedule
from onnxscope.lanes.frames import Frames, Slots
from onnxscope.lanes.history import Call, History, Slot
from onnxscope.lanes.matching import PartialBackend
from onnxscope.lanes.overrides import Altered, Override, Way, ways
from onnxscope.lanes.scopes import Begun, Binding, Bindings
from onnxscope.lanes.settled import Settled
from onnxscope.lanes.spec import CPU, LaneSpec
from onnxscope.model import Graph, Model, Node, make_node
from onnxscope.tensors import Array, Value

if TYPE_CHECKING:
    from onnxscope.lanes.deployment import Deployment

Context = Mapping[Node, tuple[str, ...]]
Trips = dict[tuple[Node, Stack, int], int]
Place = tuple[Stack, int]
"""With the frame."""
Observer = Callable[[Task, Execution], None]

_EVERY_FRAME: Place = (), -1

_FEW = 8
"""Up to this many nodes, a part of a model takes longer to walk than to run."""


class Edit(Struct, frozen=True, eq=False):
    """The user's replacement for a tensor in one lane. The model file is never changed."""

    lane: str
    name: str
    stack: Stack
    """The iteration or call in which the name is replaced."""
    slot: Slot
    description: str
    original: Array | None = None
    """For a weight or a constant, its value in the file."""
    frame: int | None = None
    """The one frame in which it is replaced, unless that is all of them."""


class Lane:
    """`pending` is the task that `execute` runs; `advance` then moves on, and lets go of what is no longer needed."""

    def __init__(
        self,
        model: Model,
        backend: Backend,
        feeds: Feeds,
        history: History,
        spec: LaneSpec = CPU,
        context: Context | None = None,
        deployment: Deployment | None = None,
    ) -> None:
        """Two lanes share their `context`, so that each keeps the same tensors at hand for the local error."""
        model.require_weights()
        self.spec, self.name, self.can = spec, str(spec), spec.can
        self.model = model
        self.backend = backend
        self.deployment = deployment
        """Where the lane is somebody else's runtime."""
        self.feeds = feeds
        self.history = history
        self.matching = backend.matching if isinstance(backend, PartialBackend) else None
        """None if the lane has every tensor of the model."""
        self.context = context or {}
        self.trips: Trips = {}
        """How many iterations each Loop has taken, in each frame."""
        self.followed: Trips = {}
        """Those of lane A, if this is B."""
        self.edits: list[Edit] = []
        """They take effect at the next `start`."""
        self.ways: Mapping[Node, Way] = {}
        self.pending: Task | None = None
        self.done = 0
        self.outputs: Slots = {}
        """The model's results, once `pending` is None."""
        self.frames = Frames(history, feeds.values, self._input)
        self._graph = model.graph
        self.schedules: dict[Graph, list[Entry]] = {}
        self._constants: dict[Hashable, Slot] = {}
        self._calls: defaultdict[Place, Calls] = defaultdict(dict)
        self._helpers: dict[Hashable, Call] = {}
        self._settled = Settled(history)
        self._weights: dict[Graph, Slots] = {}
        self._bindings = Bindings()
        self.edited: dict[str, list[Edit]] = {}
        self._diverts = False
        self._repairs: dict[Node, Lane] = {}
        self._wide: set[Call] = set()
        self._lent: Mapping[Place, Calls] = {}
        self._walk: Walk[Slots] | None = None

    @property
    def frame(self) -> int:
        return self.frames.current

    def override(self, overrides: Iterable[Override]) -> None:
        """In place of those that it had. It takes effect at the next `start`."""
        before, self.ways = self.ways, ways(overrides)
        if changed := {*before, *self.ways}:
            for place, calls in self._calls.items():
                self._calls[place] = {node: call for node, call in calls.items() if node not in changed}
            self._wide.clear()

    def start(self) -> None:
        """Goes back to the first task. Calls whose inputs no edit has changed will not run again."""
        self.stop()
        self.done, self._bindings, self.edited = -1, Bindings(), {}
        self._diverts = bool(self._repairs or self.ways or self._lent)
        for edit in self.edits:
            self.edited.setdefault(edit.name, []).append(edit)
        self.trips.clear()
        self._walk = self.frames.walk(self, self._graph, self._input)
        self.advance()

    def stop(self) -> None:
        if self._walk:
            self._walk.close()
        self.history.release_all(self.outputs.values())
        self._walk, self.pending, self.outputs = None, None, {}

    def execute(self) -> Execution:
        assert self.pending
        if call := self.pending.call:
            if not (execution := call.execution):
                execution = self.history.execute(call)
                if call.node.static and (self.can.reruns or call.node.is_constant):
                    self._settled.note(call, execution)
            return execution
        return Execution(self.backend.placement, reason="its work is timed in the steps of its body")

    def advance(self) -> None:
        assert self._walk
        self.done += 1
        self.pending = None
        try:
            self.pending = task = next(self._walk)
            self._bindings.noted.append(task)
        except StopIteration as end:
            self.outputs = end.value

    def run_alone(self, *, strict: bool = False, observe: Observer | None = None) -> dict[str, Value]:
        """As `run`, where there is no report to tell of a runtime's failure."""

        def checked(task: Task, execution: Execution) -> None:
            if self.deployment:
                self.deployment.check(task.node)
            if observe:
                observe(task, execution)

        if not self.can.any_inputs:
            raise InputError(f"{self.name} has the tensors of a run that was made elsewhere. It can only be compared.")
        if self.deployment and not self.can.reruns:
            self.deployment.check()
        try:
            return self.run(strict=strict, observe=checked)
        except NodeError as error:
            self.explain(error)
            raise

    def explain(self, error: NodeError) -> None:
        """Adds to an error that ends the run in which frame it came, and which guessed inputs led to it."""
        late = f"In frame {self.frame}: " * bool(self.frame)
        guessed = self.feeds.guessed_for(self._graph, self.pending.node) if self.pending and not self.frame else ""
        error.args = (f"{late}{error}{'.' * bool(guessed and not str(error).endswith('.'))} {guessed}".rstrip(),)

    def run(self, *, strict: bool = False, observe: Observer | None = None) -> dict[str, Value]:
        """Runs from the start to the end, and returns the model's outputs."""
        self.start()
        while task := self.pending:
            execution = self.execute()
            if strict and execution.placement is Placement.FALLBACK:
                raise FallbackError(f"{task.node} would fall back to the CPU: {execution.reason}.")
            if observe:
                observe(task, execution)
            self.advance()
        return self.output_values()

    def output_values(self) -> dict[str, Value]:
        """Empty unless it has run to its end."""
        passed = self.matching.passed if self.matching else {}
        if passed and self.outputs and (frame := self.frames.span[-1]) and isinstance(self.backend, PartialBackend):
            passed = self.backend.passed(lambda name: self.history.value(self.frames.fed[frame][name]))
        return {name: passed.get(name, self.history.value(slot)) for name, slot in self.outputs.items()}

    def results(self, observe: Observer) -> dict[str, Value]:
        """Runs and stops, so that the outputs are freed with the dictionary and not by a search for garbage."""
        try:
            return self.run(observe=observe)
        finally:
            self.stop()

    def fork(self, repaired: Collection[Node], reference: Lane, memory: int = 0, base: Lane | None = None) -> Lane:
        """The same inputs, weights and edits in a lane with a history of its own, and `repaired` run by `reference`.

        What `base`, a fork that has run, has computed in the same way is not computed again.
        """
        lane = Lane(
            self.model,
            self.backend,
            replace(self.feeds, values={}),
            History(memory),
            self.spec,
            self.context,
            self.deployment,
        )
        lane.schedules, lane.followed = self.schedules, self.followed
        lane._settled = Settled(lane.history, (base or self)._settled)
        lane._constants, lane._weights, lane.edits = self._constants, self._weights, list(self.edits)
        lane._repairs, lane.ways = dict.fromkeys(repaired, reference), self.ways
        lane.frames, lane._lent = self.frames.fork(lane.history), base._calls if base else {}
        return lane

    def during(self, span: range) -> Lane:
        """To read and to fork, as if it had run only these frames."""
        lane = copy.copy(self)
        lane.frames, lane.outputs = self.frames.during(span), self.frames.ends.get(span[-1], {})
        return lane

    def evaluate(self, graph: Graph, arguments: Mapping[str, Slot], observe: Observer) -> dict[str, Value]:
        """Runs a part of the model, with this lane's weights, and keeps nothing of it."""
        if len(graph.nodes) > _FEW or any(node.bodies or node.is_random for node in graph.nodes):
            lane = self.fork((), self)
            lane._graph, lane.frames.first, lane.frames.span = graph, arguments, range(1)
            results = lane.results(observe)
            for made in lane.calls:
                if made.execution and made.execution.timed:  # A skipped one may be another lane's too.
                    made.inputs = ()  # It and its outputs are a cycle, which would keep the arguments.
            return results
        slots: dict[str, Slot | None] = {"": None, **arguments}
        for name, array in graph.weights.items():
            slots[name] = self.constant(array)
        for node in graph.nodes:
            call = Call(self.backend, node, tuple([slots[name] for name in node.inputs]))
            values, execution = call.run([slot.value if slot else None for slot in call.inputs])
            for name, slot, value in zip(node.outputs, call.outputs, values, strict=True):
                if slot:
                    slots[name] = Slot(value)
            observe(Task(node, (), call.inputs, call.outputs, call), execution)
            call.inputs = call.outputs = ()
        return {output.name: self.history.value(slots[output.name]) for output in graph.outputs}

    @property
    def description(self) -> str:
        return self.backend.description

    @property
    def calls(self) -> list[Call]:
        """Those that have run or been skipped, each once, in their order."""
        every = itertools.chain(self._helpers.values(), *map(dict.values, self._calls.values()))
        made = {call for call in every if call.execution}
        return sorted(made, key=lambda call: call.serial)

    def covers(self, node: Node) -> bool:
        return self.matching is None or node in self.matching.nodes

    def has(self, name: str) -> bool:
        return self.matching is None or name in self.matching.tensors

    def gives(self, output: str) -> bool:
        """Whether that output is its own, and not borrowed."""
        if self.matching and self.matching.outputs is not None and output not in self.matching.outputs:
            return False
        return output in self.matching.passed if self.matching and output in self._graph.passed else self.has(output)

    def follow(self, trips: Trips) -> None:
        self.followed = trips
        if isinstance(self.backend, PartialBackend) and self.backend.inner:
            self.backend.inner.followed = trips

    def trip_limit(self, loop: Node, stack: Stack) -> int | None:
        """How many iterations the lane that this one follows took there, or at most if this runs another model."""
        if any(self.model.nodes.get(node.id) is node for node, *_ in itertools.islice(self.followed, 1)):
            return self.followed.get((loop, stack, self.frame))
        return max(self.followed.values(), default=None)

    def enters(self, node: Node) -> bool:
        handed = node in self._repairs or (node in self.ways and self.ways[node].owner is not None)
        return self.matching is None or node not in self.matching.nodes or handed

    def schedule(self, graph: Graph) -> list[Entry]:
        if graph not in self.schedules:
            self.schedules[graph] = schedule(graph, self.context)
        return self.schedules[graph]

    def find(self, name: str, done: int, stack: Stack) -> Binding | None:
        """What a name meant after `done` tasks: in the innermost of `stack` that has it, or else most recently."""
        return self._bindings.find(name, done, stack)

    def calls_at(self, stack: Stack) -> Calls:
        return self._calls[stack, self.frame]

    def call(self, node: Node, stack: Stack, inputs: Operands, calls: Calls) -> Call:
        if node.static and self.frames.script is not None and not stack and self.frames.lasts(inputs):
            return self._lasting(node, inputs)
        if node in calls:
            self.history.forget(calls[node])
        if self._diverts or node.is_random:
            call = self._diverted(node, (stack, self.frames.current), inputs)
        else:
            call = (node.static and self._settled.find(self.backend, node, inputs)) or Call(
                self.backend, node, inputs, self.matching is not None, self.can.deterministic
            )
        calls[node] = call
        return call

    def _lasting(self, node: Node, inputs: Operands) -> Call:
        """One call serves every frame."""
        calls = self._calls[_EVERY_FRAME]
        if not (call := calls.get(node)) or (call.inputs != inputs and call not in self.frames.lasting):
            if call:
                self.history.forget(call)
            call = calls[node] = self._diverted(node, _EVERY_FRAME, inputs)
        return self.frames.keep(call)

    def _diverted(self, node: Node, place: Place, inputs: Operands) -> Call:
        """Where a repair, an override or a seed may change how it runs, or another fork has run it."""
        owner, ran = self._repairs.get(node, self), node
        if way := owner.ways.get(node):
            owner, ran = way.owner or owner, way.node
        if owner is not self:
            inputs = tuple([slot and self._counterpart(slot, owner) for slot in inputs])
        if node.is_random and not (owner.matching and owner.covers(node)):
            ran = self._seeded(node, place[0], ran)
        backend = self._altered(owner, way, node, inputs) if way or (self._wide and inputs) else owner.backend
        if (lent := self._lent.get(place, {}).get(node)) and _serves(lent, backend, inputs):
            return lent
        # One that serves every frame must have slots of its own.
        settles = node.static and (node.is_constant or place is not _EVERY_FRAME)
        if settles and (call := self._settled.find(backend, ran, inputs)):
            return call
        call = Call(backend, ran, inputs, owner.matching is not None, owner.can.deterministic)
        if way and way.wide:
            self._wide.add(call)
        return call

    def helper(self, op: str, inputs: Sequence[Slot], **attributes: Any) -> Slot:
        key = op, *inputs, repr(attributes)
        if not (call := self._helpers.get(key)):
            # It only moves data, and must not round what a repaired node has made.
            owner = next(iter(self._repairs.values()), self)
            call = self._helpers[key] = Call(owner.backend, make_node(op, len(inputs), 12, **attributes), tuple(inputs))
        (slot,) = filter(None, call.outputs)
        self.history.retain(slot)
        with waiting.uncancelled():
            self.history.execute(call)
        return slot

    def literal(self, value: int | bool) -> Slot:
        key = repr(value)
        if key not in self._constants:
            self._constants[key] = Slot(np.array(value, bool if isinstance(value, bool) else np.int64))
        return self._constants[key]

    def constant(self, array: Array) -> Slot:
        if id(array) not in self._constants:
            self._constants[id(array)] = Slot(self.backend.hold(array, constant=True), constant=array)
        return self._constants[id(array)]

    def given(self, graph: Graph, stack: Stack, arguments: Slots) -> Mapping[str, Slot | None]:
        if graph not in self._weights:
            self._weights[graph] = {name: self.constant(array) for name, array in graph.weights.items()}
        slots: dict[str, Slot | None] = {**self._weights[graph], **arguments}
        for name in self.edited.keys() & slots.keys():
            slots[name] = self._in_place_of(name, slots[name], stack)
        self._bindings.noted.append(Begun(stack, self.frame, slots))
        return slots

    def replaced(self, stack: Stack, names: Sequence[str], slots: Operands) -> Operands:
        if self.edited.keys().isdisjoint(names):
            return slots
        return tuple(self._in_place_of(name, slot, stack) for name, slot in zip(names, slots, strict=True))

    def original(self, slot: Slot) -> Array | None:
        """The file's value of a weight or a constant, even if it has been edited."""
        return next((edit.original for edit in self.edits if edit.slot is slot), slot.constant)

    def _in_place_of(self, name: str, slot: Slot | None, stack: Stack) -> Slot | None:
        edits = reversed(self.edited.get(name, ()))
        return next((edit.slot for edit in edits if edit.stack == stack and edit.frame in (None, self.frame)), slot)

    def _counterpart(self, slot: Slot, other: Lane) -> Slot:
        """For a weight or a constant, the other lane's; for an activation, the same slot."""
        original = self.original(slot) if self.edits else slot.constant
        if original is None:
            return slot
        for edit in reversed(other.edits):
            if edit.original is original:
                return edit.slot
        return other.constant(original)

    def replacement(self, name: str, value: Value) -> Slot:
        """In place of an input or a result, rounded as the lane rounds those."""
        if isinstance(self.backend, PartialBackend) and isinstance(value, np.ndarray):
            return Slot(self.backend.stored(name, value))
        return self._input(name, value)

    def _input(self, name: str, value: Value) -> Slot:
        if isinstance(value, np.ndarray) and name not in self.model.graph.sizing:
            value = self.backend.hold(value)
        return Slot(value)

    def _altered(self, owner: Lane, way: Way | None, node: Node, inputs: Sequence[Slot | None]) -> Altered:
        wide = (position for position, slot in enumerate(inputs) if slot and slot.call in self._wide)
        rounded = [position for position in wide if owner is self and position not in node.sizing_inputs]
        return Altered(owner.backend, rounded, way.shaders if way else {})

    def _seeded(self, node: Node, stack: Stack, ran: Node) -> Node:
        """`ran` with a seed of its own for this place of `node` in the run, which both lanes arrive at."""
        if "seed" in ran.attributes and not (stack or self.frame):
            return ran
        # Its rank among the random nodes, unlike its id, is the same in a converted model.
        rank, turns = self.model.random_nodes.index(node), (level.iteration for level in stack)
        place = ran.attributes.get("seed", self.feeds.seed), rank, [*[self.frame] * bool(self.frame), *turns]
        return replace(ran, attributes={**ran.attributes, "seed": zlib.crc32(repr(place).encode())})


def _serves(call: Call, backend: Backend | Altered, inputs: Operands) -> bool:
    """Whether another lane's call has done the same, and still has the results."""
    same = call.backend is backend and call.execution and call.inputs == inputs
    return bool(same) and all(slot.present for slot in call.outputs if slot)
