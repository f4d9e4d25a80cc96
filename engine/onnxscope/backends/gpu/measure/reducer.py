"""Runs the measures' shaders. Every step does, so it goes without `Device.launch`'s timing, splitting and recording.

Each measure leaves a row of the table for each of its work groups. When a result is asked for, one more dispatch and
one read-back finish all that have been begun.
"""

from __future__ import annotations

from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from onnxscope.backends.gpu.errors import Unsupported
from onnxscope.backends.gpu.pool import Buffer, capacity
from onnxscope.backends.gpu.shader import LOOP_BUDGET, Dispatch, Program, Variant
from onnxscope.backends.gpu.storage import storage
from onnxscope.tensors import DType
from onnxscope.tensors.difference import MASK_LEVEL

if TYPE_CHECKING:
    from onnxscope.backends.gpu.device import Device
    from onnxscope.backends.gpu.tensor import GpuTensor

Found = list[float]
"""The sixteen numbers of group.glsl's `Found`, or none until the GPU has been waited for."""

_GROUP, _MOST_GROUPS = 128, 512
_MOST_BEGUN, _ROWS, _ROW_BYTES = 127, 16_000, 128
"""The table's first rows take the results, one for each measure."""
_OPERANDS = {"statistics": ("x",), "difference": ("a", "b"), "rows": ()}


class Reducer:
    def __init__(self, gpu: Device) -> None:
        self._gpu = gpu
        self._table: Buffer | None = None
        self._begun: list[tuple[Found, int]] = []
        """Each with the end of its rows."""
        self._dispatch = lru_cache(1024)(self._plan)

    def begin(self, shader: str, *tensors: GpuTensor) -> Found | None:
        """None if the GPU has no room, or cannot compile the shader."""
        gpu, first, begun = self._gpu, tensors[0], self._begun
        gpu.activate()
        if not (dispatch := self._dispatch(shader, first.dtype, first.size, gpu.software)):
            return None
        program, uniforms, groups = dispatch.program, dispatch.uniforms, dispatch.columns
        if begun and (len(begun) == _MOST_BEGUN or begun[-1][1] + groups > _ROWS):
            self.finish()
        row = begun[-1][1] if begun else _MOST_BEGUN
        try:
            names = [tensor.buffer.name for tensor in tensors]
            self._table = self._table or gpu.pool.take(capacity(_ROWS * _ROW_BYTES))
        except Unsupported:
            return None
        gpu.submit(Dispatch(program, program.spanning(uniforms, row, groups), groups, 1), [*names, self._table.name])
        gpu.check()  # or its rows would keep what an earlier measure left there
        found: Found = []
        begun.append((found, row + groups))
        return found

    def finish(self) -> None:
        """Waits for all that have been begun."""
        if not (self._begun and (table := self._table)):
            return
        gpu, count, program = self._gpu, len(self._begun), self._program("rows")
        gpu.activate()
        uniforms = program.pack({"bounds": [_MOST_BEGUN, *(end for _, end in self._begun)], "work_items": (0, count)})
        gpu.submit(Dispatch(program, uniforms, count, 1), [table.name])
        gpu.read(table, rows := np.empty((count, 16)))
        for (found, _), row in zip(self._begun, rows.tolist(), strict=True):
            found[:] = row
        self._begun.clear()
        self._table = None
        gpu.pool.returned.append(table)

    def _plan(self, shader: str, dtype: DType, size: int, software: bool) -> Dispatch | None:
        groups = min(-(-size // (_GROUP * 16)), _MOST_GROUPS)
        if software:  # A few for each core, or as many as the loop budget needs.
            groups = max(min(-(-groups // 32), 8), -(-size // (_GROUP * LOOP_BUDGET // 2)))
        try:
            program = self._program(shader, (storage(dtype).glsl.upper(), ""), ("STRAIGHT_ON", software))
            self._program("rows")
        except Unsupported:
            return None
        return Dispatch(program, program.pack({"size": size, "work_items": (0, groups)}), groups, 1)

    def _program(self, shader: str, *defines: tuple[str, object]) -> Program:
        gpu = self._gpu
        bindings = *((name, "uvec4", False) for name in _OPERANDS[shader]), ("table", "dvec4", True)
        constants = ("MASK_LEVEL", MASK_LEVEL), ("MOST_BEGUN", _MOST_BEGUN)
        variant = Variant(f"measure/{shader}.glsl", bindings, (*defines, *constants), _GROUP, True)
        if (program := gpu.programs.get(variant)) is None:
            program = gpu.programs[variant] = Program(gpu.context, gpu.gl, variant)
        return program
