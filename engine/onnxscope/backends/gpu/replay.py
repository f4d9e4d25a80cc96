"""What a node did, kept so that any node of its form can do it again on other values without asking the kernel.

A kernel's dispatches depend on its operands' shapes and types, and on the values that it has looked at on the host.
A node that reads anything back leaves no replay.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from operator import itemgetter
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec import Struct, structs

from onnxscope.backends.gpu.errors import Invalid
from onnxscope.backends.gpu.pool import capacity
from onnxscope.backends.gpu.shader import Dispatch
from onnxscope.backends.gpu.tensor import GpuTensor, Memory
from onnxscope.backends.protocol import HOST_ELEMENTS, Execution, Result, Timing
from onnxscope.model import Node
from onnxscope.tensors import DType, Shape, Value

if TYPE_CHECKING:
    from onnxscope.backends.gpu.device import Device

# A replay holds all its scratch at once, and its tables for good. Past these, it would save little of a node's time.
_MOST_DISPATCHES = 64
_MOST_FRESH_BYTES = 128 << 20
_MOST_TABLE_BYTES = 256 << 10
_MOST_COMMON = 512
"""A Loop or a decoder may come to new shapes in each iteration."""


class Check(NamedTuple):
    flag: GpuTensor
    message: str
    settled: bool
    """It comes out the same for all inputs that the replay serves."""


class Replay(Struct, frozen=True):
    """Memories are numbered: those that every run shares, the operands, those made afresh, and those passed on."""

    shared: list[Memory]
    shared_names: list[int]
    """Of their buffers."""
    operands: list[int]
    """Positions of the inputs that a dispatch reads."""
    passed: list[int]
    """Of those that are only handed on as results, and so need no buffer."""
    seen: tuple[int, ...]
    """Positions of the inputs whose values the kernel planned by."""
    fresh: list[tuple[int, int]]
    """The bytes of each, and of its buffer."""
    dispatches: list[tuple[Dispatch, Callable[[list[int]], Sequence[int]]]]
    """Each with what picks its bindings from a list by number."""
    outputs: list[tuple[int, Shape, DType, int] | None]
    """The number of each one's memory, and its shape, type and size."""
    checks: list[Check]
    execution: Execution

    def run(self, gpu: Device, inputs: Sequence[Any]) -> Result:
        """A replay that has raised an error must not run again, as its fault flags are no longer zero."""
        memories, execution = [*self.shared], self.execution
        if self.dispatches:
            gpu.activate()
            timer, names = gpu.timer, [*self.shared_names]
            timer.start()
            try:
                for position in self.operands:
                    memories.append(memory := inputs[position].memory)
                    names.append((memory.buffer or inputs[position].buffer).name)
                for nbytes, size in self.fresh:
                    memories.append(Memory(gpu, nbytes, buffer := gpu.pool.take(size), True))
                    names.append(buffer.name)
                timer.stamp()
                for dispatch, bindings in self.dispatches:
                    gpu.submit(dispatch, bindings(names))
                timer.stamp()
                gpu.check()
                if self.checks:
                    check_flags(self.checks)
            finally:
                execution = Execution(execution.placement, timer.stop(), execution.reason, execution.shaders)
        for position in self.passed:
            memories.append(inputs[position].memory)
        results = []
        for made in self.outputs:
            results.append(made and GpuTensor(memories[made[0]], made[1], made[2], made[3]))
        return results, execution


Outline = tuple[tuple[int, Shape, DType, bool, bool, int], ...]
"""For each operand: its position, shape and type, whether it is fixed and constant, and the first in its memory."""


def outline(node: Node, inputs: Sequence[Value]) -> Outline | None:
    """All that a kernel can plan by, but for values. None if there is to be no replay."""
    if node.id < 0 or node.is_random:  # A node outside the model runs only once, and a seed is not in the form.
        return None
    found = []
    firsts: dict[Memory, int] = {}
    for position, value in enumerate(inputs):
        if type(value) is GpuTensor:
            memory = value.memory
            first = firsts.setdefault(memory, position)
            found.append((position, value.shape, value.dtype, memory.fixed, memory.constant, first))
        elif value is not None:
            return None
    return tuple(found)


class Replays:
    """Each node's last, and those that are tied to no weight, so that a model's like layers are planned once."""

    def __init__(self) -> None:
        self._last: dict[Node, tuple[Outline, Hashable, Replay]] = {}
        self._common: dict[Hashable, dict[Hashable, Replay]] = {}
        self._count = 0

    def last(self, node: Node, inputs: Sequence[Any]) -> Replay | None:
        """Checks the inputs one by one, which is quicker than making their outline. Two may since have become one."""
        if not (last := self._last.get(node)):
            return None
        operands, values, replay = last
        for position, shape, dtype, fixed, constant, first in operands:
            value = inputs[position]
            if type(value) is not GpuTensor or value.shape != shape or value.dtype != dtype:
                return None
            memory = value.memory
            if memory.fixed is not fixed or memory.constant is not constant or memory is not inputs[first].memory:
                return None
        return None if replay.seen and values != _values(replay.seen, inputs) else replay

    def common(self, node: Node, outline: Outline | None, inputs: Sequence[Value]) -> Replay | None:
        if outline is None or not (kept := self._common.get((node.form, node.sizing, outline))):
            return None
        # A kernel seldom looks at other inputs than it did the first time. If it does, they are not found.
        values = _values(next(iter(kept.values())).seen, inputs)
        if replay := kept.get(values):
            self._last[node] = outline, values, replay
        return replay

    def keep(self, node: Node, outline: Outline, inputs: Sequence[Value], replay: Replay) -> None:
        values = _values(replay.seen, inputs)
        self._last[node] = outline, values, replay
        if Memory not in map(type, values):
            if self._count == _MOST_COMMON:
                self._common, self._count = {}, 0
            self._common.setdefault((node.form, node.sizing, outline), {})[values] = replay
            self._count += 1


def _values(positions: tuple[int, ...], inputs: Sequence[Any]) -> tuple[Hashable, ...]:
    """A small tensor is known by its bytes, and any other by its identity."""
    found: list[Hashable] = [positions]
    for position in positions:
        memory = inputs[position].memory
        small = memory.host is not None and memory.host.size <= HOST_ELEMENTS
        found.append(memory.host.tobytes() if small else memory)
    return tuple(found)


class Recorder:
    """Notes the dispatches of the node that is running, and the values that its kernel looks at."""

    def __init__(self, inputs: Sequence[Value]) -> None:
        self._operands: dict[Memory, int] = {}
        for position, value in enumerate(inputs):
            if isinstance(value, GpuTensor):
                self._operands.setdefault(value.memory, position)
        self._seen: set[int] = set()
        self._shared: dict[Memory, None] = {}
        self._fresh: dict[Memory, None] = {}
        self._dispatches: list[tuple[Dispatch, list[Memory]]] = []

    def see(self, memory: Memory) -> bool:
        """False, here and in `note`, if the node can no longer be given a replay."""
        if memory not in self._operands:
            return True
        self._seen.add(self._operands[memory])
        return memory.fixed

    def see_constants(self) -> None:
        self._seen.update(position for memory, position in self._operands.items() if memory.constant)

    def note(self, dispatch: Dispatch, memories: list[Memory], flags: Sequence[Memory]) -> bool:
        self._dispatches.append((dispatch, memories))
        for memory, written in zip(memories, dispatch.program.written, strict=True):
            if written and memory not in flags:
                if memory.sealed or memory in self._shared:
                    return False
                self._fresh[memory] = None
            elif not self._read(memory):
                return False
        return len(self._dispatches) <= _MOST_DISPATCHES and sum(m.nbytes for m in self._fresh) <= _MOST_FRESH_BYTES

    def finish(self, outputs: Sequence[GpuTensor | None], checks: list[Check], execution: Execution) -> Replay | None:
        if not all(self._read(y.memory) for y in outputs if y):
            return None
        read = {memory: None for _, memories in self._dispatches for memory in memories if memory in self._operands}
        passed = {y.memory: None for y in outputs if y and y.memory in self._operands and y.memory not in read}
        numbers = {memory: i for i, memory in enumerate((*self._shared, *read, *self._fresh, *passed))}
        return Replay(
            list(self._shared),
            [memory.buffer.name if memory.buffer else 0 for memory in self._shared],
            [self._operands[memory] for memory in read],
            [self._operands[memory] for memory in passed],
            tuple(sorted(self._seen)),
            [(memory.nbytes, capacity(memory.nbytes)) for memory in self._fresh],
            [(dispatch, _picker([numbers[memory] for memory in memories])) for dispatch, memories in self._dispatches],
            [(numbers[y.memory], y.shape, y.dtype, y.size) if y else None for y in outputs],
            [check for check in checks if not check.settled],
            structs.replace(
                execution, timing=Timing(), shaders=tuple({d.program.source: None for d, _ in self._dispatches})
            ),
        )

    def _read(self, memory: Memory) -> bool:
        if memory in self._operands or memory in self._fresh:
            return True
        self._shared[memory] = None
        return memory.constant or memory.nbytes <= _MOST_TABLE_BYTES


def _picker(numbers: list[int]) -> Callable[[list[int]], Sequence[int]]:
    return itemgetter(*numbers) if len(numbers) > 1 else itemgetter(slice(numbers[0], numbers[0] + 1))


def check_flags(checks: Sequence[Check]) -> None:
    for flag, message, _ in checks:
        if flag.element(0):
            raise Invalid(message)
