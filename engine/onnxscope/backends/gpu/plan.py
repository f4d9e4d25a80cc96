"""What a node did, kept so that it can be done again on other values without asking its kernel.

A kernel's dispatches depend on its operands' shapes and types, and on those values that it can see without a
read-back. Both are in `signature`. A node that reads anything back leaves no plan.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from onnxscope.backends.gpu.errors import Invalid
from onnxscope.backends.gpu.pool import capacity
from onnxscope.backends.gpu.shader import Program
from onnxscope.backends.gpu.tensor import HOST_ELEMENTS, GpuTensor, Memory
from onnxscope.backends.protocol import Execution, Placement, Timing
from onnxscope.model import Node
from onnxscope.tensors import DType, Shape, Value

if TYPE_CHECKING:
    from onnxscope.backends.gpu.device import Device

Result = tuple[Sequence[Value], Execution]

# A plan holds all its scratch at once, and its tables for good. Past these, planning is a small part of a node's time.
_MOST_DISPATCHES = 64
_MOST_FRESH_BYTES = 128 << 20
_MOST_TABLE_BYTES = 256 << 10


class Dispatch(NamedTuple):
    program: Program
    uniforms: tuple[bytes, ...]
    columns: int
    rows: int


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


@dataclass(frozen=True, slots=True)
class Plan:
    """Memories are numbered: first those that every run shares, then the operands, then those made afresh."""

    shared: list[Memory]
    shared_buffers: list[Any]
    operands: list[int]
    """Positions among the node's inputs."""
    fresh: list[tuple[int, int]]
    """The bytes of each, and of its buffer."""
    dispatches: list[tuple[Dispatch, list[int]]]
    outputs: list[tuple[int, Shape, DType] | None]
    checks: list[tuple[GpuTensor, str]]
    execution: Execution

    def run(self, gpu: Device, inputs: Sequence[Value]) -> Result:
        """A plan that has raised an error must not run again, as its fault flags are no longer zero."""
        tensors: Any = inputs
        memories, execution = self.shared.copy(), self.execution
        for position in self.operands:
            memories.append(tensors[position].memory)
        if self.dispatches:
            gpu.activate()
            gpu.timer.start()
            try:
                self._dispatch(gpu, tensors, memories)
            finally:
                execution = Execution(Placement.GPU, gpu.timer.stop(), execution.reason, execution.shaders)
        return [made and GpuTensor(memories[made[0]], made[1], made[2]) for made in self.outputs], execution

    def _dispatch(self, gpu: Device, inputs: Sequence[GpuTensor], memories: list[Memory]) -> None:
        buffers = self.shared_buffers.copy()
        for position in self.operands:
            buffers.append(inputs[position].memory.buffer or inputs[position].buffer)
        for nbytes, size in self.fresh:
            memories.append(memory := Memory(gpu, nbytes))
            buffers.append(buffer := gpu.pool.take(size))
            memory.buffer, memory.sealed = buffer, True
        gpu.timer.stamp()
        for dispatch, numbers in self.dispatches:
            gpu.submit(dispatch, map(buffers.__getitem__, numbers))
        gpu.timer.stamp()
        gpu.check()
        if self.checks:
            check_flags(self.checks)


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
        """False if the node can no longer be given a plan."""
        self._dispatches.append((dispatch, memories))
        for memory, written in zip(memories, dispatch.program.written, strict=True):
            if written and memory not in flags:
                if memory.sealed or memory in self._shared:
                    return False
                self._fresh[memory] = None
            elif not self._read(memory):
                return False
        return len(self._dispatches) <= _MOST_DISPATCHES and sum(m.nbytes for m in self._fresh) <= _MOST_FRESH_BYTES

    def finish(
        self, outputs: Sequence[GpuTensor | None], checks: list[tuple[GpuTensor, str]], execution: Execution
    ) -> Plan | None:
        if not all(self._read(y.memory) for y in outputs if y):
            return None
        numbers = {memory: i for i, memory in enumerate((*self._shared, *self._operands, *self._fresh))}
        return Plan(
            list(self._shared),
            [memory.buffer for memory in self._shared],
            list(self._operands.values()),
            [(memory.nbytes, capacity(memory.nbytes)) for memory in self._fresh],
            [(dispatch, [numbers[memory] for memory in memories]) for dispatch, memories in self._dispatches],
            [(numbers[y.memory], y.shape, y.dtype) if y else None for y in outputs],
            checks,
            replace(execution, timing=Timing(), shaders=tuple({d.program.source: None for d, _ in self._dispatches})),
        )

    def _read(self, memory: Memory) -> bool:
        if memory in self._operands or memory in self._fresh:
            return True
        self._shared[memory] = None
        return memory.constant or memory.nbytes <= _MOST_TABLE_BYTES


def check_flags(checks: Sequence[tuple[GpuTensor, str]]) -> None:
    for flag, message in checks:
        if flag.element(0):
            raise Invalid(message)
