"""Owns the tensors of a run. Keeps them while they fit, and recomputes a dropped one when it is asked for."""

from __future__ import annotations

import heapq
import itertools
from collections import Counter
from collections.abc import Collection, Generator, Iterable, Iterator, Sequence

import numpy as np
from msgspec import Struct, field

from onnxscope.backends import Backend, Execution, Timing
from onnxscope.backends.protocol import UNCHANGED, Result
from onnxscope.lanes.budget import Heap, Spill
from onnxscope.lanes.overrides import Altered
from onnxscope.model import Node
from onnxscope.tensors import Array, DeviceTensor, Difference, Summary, Value


class Slot(Struct, eq=False):
    """One value of one lane. It knows the call that makes it, so it stays valid while its value is dropped."""

    value: Value = None
    call: Call | None = None
    constant: Array | None = None
    """For a weight or a constant, its value in the file, before the lane's backend rounded it."""
    present: bool = True
    uses: int = 0
    """How many names that later nodes will read stand for it."""
    last_read: int = 0
    summary: Summary | None = None
    """This and `gap` outlast the value, once it has been measured."""
    gap: tuple[Slot, Difference] | None = None
    """In lane B: its difference from the slot of lane A that it was last held against."""

    @property
    def droppable(self) -> bool:
        return self.call is not None and self.constant is None


class Call(Struct, eq=False):
    """A node applied to slots. If it is `deterministic`, running it again gives the same bits."""

    backend: Backend | Altered
    node: Node
    inputs: tuple[Slot | None, ...]
    context: bool = False
    """It reads the tensors that follow the node's own inputs, as only a second model does."""
    deterministic: bool = True
    outputs: tuple[Slot | None, ...] = ()
    """Its own, unless it is given those of an earlier call."""
    execution: Execution | None = None
    """Of its first run."""
    serial: int = field(default_factory=itertools.count(1).__next__)
    local: tuple[tuple[Slot | None, ...], Difference] | None = None
    """In lane B: the results of lane A that its local error was last found against, and that error."""

    def __post_init__(self) -> None:
        if not self.outputs:
            constant = self.node.attributes["value"] if self.node.is_constant else None
            self.outputs = tuple([Slot(None, self, constant, False) if name else None for name in self.node.outputs])

    def __repr__(self) -> str:
        """A Struct's own would go through all that led to it, along every path."""
        return f"<Call of {self.node}>"

    @property
    def arity(self) -> int:
        """How many of its inputs the backend is given."""
        return len(self.inputs if self.context else self.node.inputs)

    @property
    def narrowed(self) -> Sequence[int]:
        """The positions of the inputs that come from a node which the user runs in fp32, and that it rounds first."""
        return self.backend.rounded if isinstance(self.backend, Altered) else ()

    def skipped(self, inputs: tuple[Slot | None, ...]) -> Call:
        """A later call that need not run. It has this one's result slots, so what reads them is unchanged too."""
        assert self.execution
        how = Execution(self.execution.placement, Timing(), UNCHANGED, self.execution.shaders)
        call = Call(self.backend, self.node, inputs, self.context, self.deterministic, self.outputs, how)
        call.local = self.local
        return call

    def run(self, values: Sequence[Value]) -> Result:
        if sizing := self.node.sizing_inputs:
            values = [
                slot.constant if slot and slot.constant is not None and position in sizing else value
                for position, (slot, value) in enumerate(zip(self.inputs, values, strict=True))
            ]
        return self.backend.run(self.node, values[: self.arity])


class History:
    """Values that later nodes need are always kept; weights are not counted.

    Of the others, those used last have a quarter of the budget. The rest goes to checkpoints: the values alive at every
    2nd, 4th, 8th… call, as dense as fits, from which the calls in between can be run again.

    With `spills`, a value whose call might give other bits goes to a temporary file when it is dropped. Without, the
    caller must not ask for one again.
    """

    def __init__(self, budget: int, *, spills: bool = False) -> None:
        self._spill = Spill() if spills else None
        self.budget = budget
        self.nbytes = 0
        self._owners: dict[int, int] = {}
        self._kept: dict[Slot, int] = {}
        self._recent: dict[Slot, None] = {}
        self._recent_bytes = 0
        self._heap = Heap()
        self._checkpoints: list[tuple[int, int, Slot]] = []

    def execute(self, call: Call) -> Execution:
        """Runs a call unless it has run before."""
        if call.execution is None:
            values: list[Value] = []
            for slot in call.inputs:
                values.append(slot.value if slot and slot.present else self.value(slot))
                if slot:
                    slot.last_read = call.serial
            outputs, call.execution = call.run(values)
            self._store(call, outputs)
        return call.execution

    def value(self, slot: Slot | None) -> Value:
        if slot is None:
            return None
        if slot.present:
            return slot.value
        (value,) = (slot.value for reached in self.sweep({slot}) if reached)
        return value

    def retain(self, slot: Slot) -> None:
        slot.uses += 1

    def release(self, slot: Slot) -> None:
        slot.uses -= 1
        if not slot.uses and slot in self._kept:
            self._retire(slot)

    def release_all(self, slots: Iterable[Slot | None]) -> None:
        for slot in filter(None, slots):
            self.release(slot)

    def forget(self, call: Call) -> None:
        """Drops the results of a call that an edit has outdated, so that those of the new one can have their memory."""
        for slot in filter(None, call.outputs):
            if call.deterministic and not slot.uses and slot in self._kept:
                if slot in self._recent:
                    del self._recent[slot]
                    self._recent_bytes -= self._kept[slot]
                self._drop(slot)

    def clear(self) -> None:
        if self._spill:
            self._spill.close()
        self._spill = None
        for slot in list(self._kept):
            self._drop(slot)
        self._recent.clear()
        self._checkpoints.clear()
        self._recent_bytes = 0

    def sweep(self, targets: Collection[Slot]) -> Generator[Slot | None, None, None]:
        """Yields each target at a moment when it is present, and None after each call. No call runs twice."""
        calls: set[Call] = set()
        readers = Counter(targets)
        waiting = list(targets)
        while waiting:
            slot = waiting.pop()
            if not slot.present and slot.call and slot.call not in calls:
                calls.add(slot.call)
                inputs = list(filter(None, slot.call.inputs)) if slot.call.deterministic else []
                readers.update(inputs)
                waiting += inputs
        for slot, count in readers.items():
            slot.uses += count
        due = set(targets)

        def let_go(slot: Slot) -> None:
            readers[slot] -= 1
            self.release(slot)

        def hand_over(slots: Iterable[Slot | None]) -> Iterator[Slot]:
            for slot in slots:
                if slot in due and slot.present:
                    due.remove(slot)
                    yield slot
                    let_go(slot)

        try:
            yield from hand_over(targets)
            for call in sorted(calls, key=lambda call: call.serial):
                if call.deterministic:
                    self._store(call, call.run([slot.value if slot else None for slot in call.inputs])[0])
                    for slot in filter(None, call.inputs):
                        let_go(slot)
                else:
                    assert self._spill
                    get = self._spill.get
                    # Those that are present too, as storing one may drop the next.
                    self._store(call, [(s.value if s.present else get(s)) if s else None for s in call.outputs])
                yield from hand_over(call.outputs)
                yield None
        finally:
            self.release_all(readers.elements())

    def _store(self, call: Call, outputs: Sequence[Value]) -> None:
        assert len(outputs) == len(call.outputs)
        for position, slot in enumerate(call.outputs):
            if slot is None or slot.present:
                continue
            slot.value, slot.present = (value := outputs[position]), True
            if slot.constant is None:
                self._kept[slot] = nbytes = self._count(value, 1)
                if not getattr(value, "remote", False):
                    self._heap.grown(nbytes, self.nbytes)
                if not slot.uses:
                    self._retire(slot)
        if 0 < self.budget < self.nbytes:
            self._trim()

    def _count(self, value: Value, change: int) -> int:
        """Counts one more holder of a value's memory, or one fewer. Returns that memory's size."""
        if not self.budget:  # Nothing is then dropped by this count, so it may take a view for a copy.
            nbytes: int = getattr(value, "nbytes", 0)
            self.nbytes += change * nbytes
            return nbytes
        if isinstance(value, np.ndarray):
            owner = base if isinstance(base := value.base, np.ndarray) else value
            identity, nbytes = id(owner), owner.nbytes
        elif isinstance(value, DeviceTensor):
            identity, nbytes = value.footprint()
        else:
            return sum(self._count(item, change) for item in value) if isinstance(value, list) else 0
        before = self._owners.pop(identity, 0)
        if after := before + change:
            self._owners[identity] = after
        if not (before and after):
            self.nbytes += change * nbytes
        return nbytes

    def _retire(self, slot: Slot) -> None:
        if not self.budget:
            self._drop(slot)
            return
        if slot in self._recent:
            del self._recent[slot]
        else:
            self._recent_bytes += self._kept[slot]
        self._recent[slot] = None
        if self.nbytes > self.budget:
            self._trim()

    def _trim(self) -> None:
        while self.nbytes > self.budget:
            if self._recent and (self._recent_bytes > self.budget // 4 or not self._checkpoints):
                slot = next(iter(self._recent))
                del self._recent[slot]
                self._recent_bytes -= self._kept[slot]
                born = slot.call.serial if slot.call else 0
                # The highest bit that changes in its lifetime is the sparsest checkpoint it belongs to.
                level = (born ^ max(slot.last_read, born)).bit_length()
                heapq.heappush(self._checkpoints, (level, next(_ties), slot))
            elif self._checkpoints:
                slot = heapq.heappop(self._checkpoints)[2]
                if not slot.uses and slot in self._kept and slot not in self._recent:
                    self._drop(slot)
            else:
                return

    def _drop(self, slot: Slot) -> None:
        if self._spill and slot.call and not slot.call.deterministic:
            self._spill.put(slot, slot.value)
        self._count(slot.value, -1)
        del self._kept[slot]
        slot.value, slot.present = None, False


_ties = itertools.count()
