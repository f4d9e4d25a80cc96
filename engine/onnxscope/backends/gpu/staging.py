"""Reads buffers back through one that stays mapped.

NVIDIA answers repeated plain reads of a buffer by mirroring all of it on the host, after which one element of 256 MB
takes 26 ms. It also reads a sparse buffer at a fifth of this speed.
"""

import ctypes

from onnxscope.backends.gpu import gl
from onnxscope.backends.gpu.pool import Buffer
from onnxscope.errors import DeviceError
from onnxscope.tensors import Array

SIZE = 4 << 20
_ACCESS = gl.MAP_READ | gl.MAP_PERSISTENT | gl.MAP_COHERENT


class Staging:
    """Needs ARB_buffer_storage. Its buffer stays bound as the target of copies."""

    def __init__(self, functions: gl.Functions) -> None:
        self._gl = functions
        self._name = gl.generate(functions.gen_buffers)
        functions.bind_buffer(gl.COPY_TARGET, self._name)
        functions.buffer_storage(gl.COPY_TARGET, SIZE, None, _ACCESS | gl.CLIENT_STORAGE)
        self._address = functions.map_buffer_range(gl.COPY_TARGET, 0, SIZE, _ACCESS)
        if not self._address:
            raise DeviceError("The OpenGL driver could not map a buffer. Close other programs that use the GPU.")

    def read(self, buffer: Buffer, into: Array, offset: int) -> None:
        self._gl.bind_buffer(gl.COPY_BUFFER, buffer.name)
        for start in range(0, into.nbytes, SIZE):
            length = min(SIZE, into.nbytes - start)
            self._gl.copy_buffer_sub_data(gl.COPY_BUFFER, gl.COPY_TARGET, offset + start, 0, length)
            self._gl.finish()
            ctypes.memmove(into.ctypes.data + start, self._address, length)

    def close(self) -> None:
        gl.delete(self._gl.delete_buffers, self._name)
