"""Copies to and from buffers through one that stays mapped.

On NVIDIA, after a few plain reads of a 256 MB buffer, even 4 KB of it takes 26 ms, as if all of it were copied. A plain
read of a sparse buffer has a fifth of this speed.
"""

from __future__ import annotations

import ctypes
from dataclasses import dataclass

import moderngl

from onnxscope.backends.gpu import gl
from onnxscope.backends.gpu.pool import Buffer
from onnxscope.tensors import Array

SIZE = 8 << 20
_PIECE = 1 << 20
"""The GPU fetches one piece of an upload while the host copies the next."""
_ACCESS = gl.MAP_READ | gl.MAP_WRITE | gl.MAP_PERSISTENT | gl.MAP_COHERENT


@dataclass(frozen=True)
class Staging:
    _gl: gl.Functions
    _name: int
    _address: int

    @staticmethod
    def open(context: moderngl.Context, functions: gl.Functions) -> Staging | None:
        """None if the driver cannot keep a buffer mapped."""
        if "GL_ARB_buffer_storage" not in context.extensions:
            return None
        name = gl.generate(functions.gen_buffers)
        functions.bind_buffer(gl.COPY_TARGET, name)
        functions.buffer_storage(gl.COPY_TARGET, SIZE, None, _ACCESS | gl.CLIENT_STORAGE)
        address = functions.map_buffer_range(gl.COPY_TARGET, 0, SIZE, _ACCESS)
        if context.error == "GL_NO_ERROR" and address:
            return Staging(functions, name, address)
        gl.delete(functions.delete_buffers, name)
        return None

    def read(self, buffer: Buffer, into: Array, offset: int) -> None:
        for start in range(0, into.nbytes, SIZE):
            length = min(SIZE, into.nbytes - start)
            self._copy(buffer.name, offset + start, self._name, 0, length)
            self._gl.finish()
            ctypes.memmove(into.ctypes.data + start, self._address, length)

    def write(self, buffer: Buffer, array: Array, offset: int) -> None:
        source = array.ctypes.data
        for start in range(0, array.nbytes, _PIECE):
            at, length = start % SIZE, min(_PIECE, array.nbytes - start)
            ctypes.memmove(self._address + at, source + start, length)
            self._copy(self._name, at, buffer.name, offset + start, length)
            if at + _PIECE == SIZE or start + length == array.nbytes:
                self._gl.finish()
            else:
                self._gl.flush()

    def close(self) -> None:
        gl.delete(self._gl.delete_buffers, self._name)

    def _copy(self, source: int, source_offset: int, target: int, target_offset: int, length: int) -> None:
        self._gl.bind_buffer(gl.COPY_BUFFER, source)
        self._gl.bind_buffer(gl.COPY_TARGET, target)
        self._gl.copy_buffer_sub_data(gl.COPY_BUFFER, gl.COPY_TARGET, source_offset, target_offset, length)
