"""Runs the measures' shaders. Every step does, so it goes without `Device.launch`'s timing, splitting and recording."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from onnxscope.backends.gpu.errors import Unsupported
from onnxscope.backends.gpu.pool import capacity
from onnxscope.backends.gpu.shader import LOOP_BUDGET, Dispatch, Program, Variant
from onnxscope.tensors.difference import MASK_LEVEL

if TYPE_CHECKING:
    from onnxscope.backends.gpu.device import Device
    from onnxscope.backends.gpu.tensor import GpuTensor

_GROUP, _MOST_GROUPS = 128, 512
_OPERANDS = {"statistics": ("x",), "difference": ("a", "b"), "rows": ()}


class Reducer:
    def __init__(self, gpu: Device) -> None:
        self._gpu = gpu
        self._found = np.empty((4, 4))
        self._table = capacity(_MOST_GROUPS * self._found.nbytes)
        self._dispatches = lru_cache(1024)(self._plan)

    def run(self, shader: str, *tensors: GpuTensor) -> Sequence[Sequence[float]] | None:
        """The four parts of group.glsl's `Found`. None if the GPU has no room, or cannot compile the shader."""
        gpu, first = self._gpu, tensors[0]
        gpu.activate()
        if not (dispatches := self._dispatches(shader, first.storage.glsl, first.size, gpu.software)):
            return None
        try:
            names = [tensor.buffer.name for tensor in tensors]
            table = gpu.pool.take(self._table)
        except Unsupported:
            return None
        try:
            gpu.submit(dispatches[0], [*names, table.name])
            if len(dispatches) > 1:
                gpu.submit(dispatches[1], [table.name])
            gpu.read(table, self._found)
        finally:
            gpu.pool.returned.append(table)
        found: list[list[float]] = self._found.tolist()
        return found

    def _plan(self, shader: str, kind: str, size: int, software: bool) -> list[Dispatch]:
        groups = min(-(-size // (_GROUP * 16)), _MOST_GROUPS)
        if software:  # A few for each core, or as many as the loop budget needs.
            groups = max(min(-(-groups // 32), 8), -(-size // (_GROUP * LOOP_BUDGET // 2)))
        try:
            elements = self._dispatch(shader, size, groups, (kind.upper(), ""), ("STRAIGHT_ON", software))
            return [elements, self._dispatch("rows", groups, 1)] if groups > 1 else [elements]
        except Unsupported:
            return []

    def _dispatch(self, shader: str, size: int, groups: int, *defines: tuple[str, object]) -> Dispatch:
        gpu = self._gpu
        bindings = *((name, "uvec4", False) for name in _OPERANDS[shader]), ("table", "dvec4", True)
        variant = Variant(f"measure/{shader}.glsl", bindings, (*defines, ("MASK_LEVEL", MASK_LEVEL)), _GROUP, True)
        if (program := gpu.programs.get(variant)) is None:
            program = gpu.programs[variant] = Program(gpu.context, gpu.gl, variant)
        return Dispatch(program, program.pack({"size": size, "work_items": (0, groups)}), groups, 1)
