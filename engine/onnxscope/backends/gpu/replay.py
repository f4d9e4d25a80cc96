"""What a node did, kept so that it can be done again on other values without asking its kernel.

A kernel's dispatches depend on its operands' shapes and types, and on those values that it can see without a
read-back. Both are in `signature`. A node that reads anything back leaves no replay.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from operator import itemgetter
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from onnxscope.backends.gpu.errors import Invalid
from onnxscope.backends.gpu.pool import capacity
from onnxscope.backends.gpu.shader import Program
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


class Dispatch(NamedTuple):
    program: Program
    uniforms: tuple[bytes, ...]
    columns: int
    rows: int


class Check(NamedTuple):
    flag: GpuTensor
    message: str
    settled: bool
    """It comes out the same for all inputs of one signature."""


def signature(inputs: Sequence[Value]) -> list[Hashable] | None:
    """None if an input is a large host array, a sequence or a map."""
    key: list[Hashable] = []
    for value in inputs:
        if type(value) is GpuTensor:
            key.append((value.memory.fixed and value.memory, value.shape, value.dtype))
        elif value is None or (type(value) is np.ndarray and value.size <= HOST_ELEMENTS):
            key.append(id(value))
        else:
            return None
    return key


class Replay(NamedTuple):
    """Memories are numbered: first those that every run shares, then the operands, then those made afresh."""

    shared: list[Memory]
    shared_names: list[int]
    """Of their buffers."""
    operands: list[int]
    """Positions among the node's inputs."""
    fresh: list[tuple[int, int]]
    """The bytes of each, and of its buffer."""
    dispatches: list[tuple[Dispatch, Callable[[list[int]], Sequence[int]]]]
    """Each with what picks its bindings from a list by number."""
    outputs: list[tuple[int, Shape, DType] | None]
    checks: list[Check]
    execution: Execution

    def run(self, gpu: Device, inputs: Sequence[Any]) -> Result:
        """A replay that has raised an error must not run again, as its fault flags are no longer zero."""
        shared, names, operands, fresh, dispatches, outputs, checks, execution = self
        memories = shared.copy()
        for position in operands:
            memories.append(inputs[position].memory)
        if dispatches:
            gpu.activate()
            timer, names = gpu.timer, names.copy()
            timer.start()
            try:
                for position in operands:
                    names.append((inputs[position].memory.buffer or inputs[position].buffer).name)
                for nbytes, size in fresh:
                    memories.append(memory := Memory(gpu, nbytes))
                    memory.buffer, memory.sealed = gpu.pool.take(size), True
                    names.append(memory.buffer.name)
                timer.stamp()
                for dispatch, bindings in dispatches:
                    gpu.submit(dispatch, bindings(names))
                timer.stamp()
                gpu.check()
                if checks:
                    check_flags(checks)
            finally:
                execution = Execution(execution.placement, timer.stop(), execution.reason, execution.shaders)
        results = []
        for made in outputs:
            results.append(made and GpuTensor(memories[made[0]], made[1], made[2]))
        return results, execution


class Recorder:
    """Notes the dispatches of the node that is running."""

    def __init__(self, operands: dict[Memory, int]) -> None:
        self._operands = operands
        self._shared: dict[Memory, None] = {}
        self._fresh: dict[Memory, None] = {}
        self._dispatches: list[tuple[Dispatch, list[Memory]]] = []

    @staticmethod
    def of(node: Node, inputs: Sequence[Value]) -> Recorder | None:
        """None if two operands happen to be one buffer, as a dispatch would not show which of them it meant."""
        operands: dict[Memory, int] = {}
        for position, value in enumerate(inputs):
            if isinstance(value, GpuTensor) and not value.memory.fixed:
                first = operands.setdefault(value.memory, position)
                if node.inputs[first] != node.inputs[position]:
                    return None
        return Recorder(operands)

    def note(self, dispatch: Dispatch, memories: list[Memory], flags: Sequence[Memory]) -> bool:
        """False if the node can no longer be given a replay."""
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
        numbers = {memory: i for i, memory in enumerate((*self._shared, *self._operands, *self._fresh))}
        return Replay(
            list(self._shared),
            [memory.buffer.name if memory.buffer else 0 for memory in self._shared],
            list(self._operands.values()),
            [(memory.nbytes, capacity(memory.nbytes)) for memory in self._fresh],
            [(dispatch, _picker([numbers[memory] for memory in memories])) for dispatch, memories in self._dispatches],
            [(numbers[y.memory], y.shape, y.dtype) if y else None for y in outputs],
            [check for check in checks if not check.settled],
            execution._replace(timing=Timing(), shaders=tuple({d.program.source: None for d, _ in self._dispatches})),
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
