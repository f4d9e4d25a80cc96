"""The OpenGL calls that moderngl lacks, or makes while holding the GIL.

ctypes releases the GIL around a call, so the window keeps drawing while a dispatch, a wait or a large copy runs.
"""

import ctypes
from collections.abc import Callable
from ctypes import c_bool, c_int, c_ssize_t, c_uint, c_uint64, c_void_p
from functools import cache
from typing import Any

BUFFER_TEXTURE = 0x8C2A
CLIENT_STORAGE = 0x0200
COPY_BUFFER = 0x8F36
COPY_TARGET = 0x8F37
DYNAMIC_STORAGE = 0x0100
FREE_VIDEO_MEMORY = 0x9049
MAP_COHERENT = 0x0080
MAP_PERSISTENT = 0x0040
MAP_READ = 0x0001
MAP_WRITE = 0x0002
QUERY_RESULT = 0x8866
RGBA32F = 0x8814
SPARSE_STORAGE = 0x0400
STATIC_DRAW = 0x88E4
STORAGE_BUFFER = 0x90D2
TEXTURE0 = 0x84C0
TIMESTAMP = 0x8E28
SYNC_GPU_COMMANDS_COMPLETE = 0x9117
TIMEOUT_IGNORED = 0xFFFFFFFFFFFFFFFF
TENSOR_BARRIERS = 0x2000 | 0x0200 | 0x0008
"""Storage blocks, buffer copies and texel fetches: every way in which a tensor is read."""


class Functions:
    """Valid in the context whose loader made it.

    `bind_buffers_base`, `buffer_storage` and `commit_pages` are extensions, to be called only if the driver has them.
    """

    def __init__(self, address_of: Callable[[str], int]) -> None:
        def load(name: str, *arguments: Any, result: Any = None) -> Any:
            """Without `arguments`, it takes 32-bit integers and ctypes references as they come."""
            return ctypes.CFUNCTYPE(result, *arguments)(address_of(f"gl{name}"))

        @cache
        def quick(name: str) -> Any:
            """The same for a call that only sets state, and so can keep the GIL."""
            return ctypes.PYFUNCTYPE(None)(address_of(f"gl{name}"))

        self.quick = quick
        self.active_texture = quick("ActiveTexture")
        self.bind_buffer = load("BindBuffer", c_uint, c_uint)
        self.bind_buffer_base = quick("BindBufferBase")
        self.bind_buffers_base = quick("BindBuffersBase")
        self.bind_texture = quick("BindTexture")
        self.buffer_data = load("BufferData", c_uint, c_ssize_t, c_void_p, c_uint)
        self.buffer_storage = load("BufferStorage", c_uint, c_ssize_t, c_void_p, c_uint)
        self.buffer_sub_data = load("BufferSubData", c_uint, c_ssize_t, c_ssize_t, c_void_p)
        self.client_wait_sync = load("ClientWaitSync", c_void_p, c_uint, c_uint64, result=c_uint)
        self.commit_pages = load("BufferPageCommitmentARB", c_uint, c_ssize_t, c_ssize_t, c_bool)
        self.copy_buffer_sub_data = load("CopyBufferSubData", c_uint, c_uint, c_ssize_t, c_ssize_t, c_ssize_t)
        self.delete_buffers = load("DeleteBuffers", c_int, c_void_p)
        self.delete_sync = load("DeleteSync", c_void_p)
        self.dispatch_compute = load("DispatchCompute")
        self.fence_sync = load("FenceSync", c_uint, c_uint, result=c_void_p)
        self.finish = load("Finish")
        self.flush = load("Flush")
        self.gen_buffers = load("GenBuffers", c_int, c_void_p)
        self.gen_queries = load("GenQueries", c_int, c_void_p)
        self.gen_textures = load("GenTextures", c_int, c_void_p)
        self.get_buffer_sub_data = load("GetBufferSubData", c_uint, c_ssize_t, c_ssize_t, c_void_p)
        self.get_integer = load("GetIntegerv")
        self.get_query = load("GetQueryObjectui64v")
        self.map_buffer_range = load("MapBufferRange", c_uint, c_ssize_t, c_ssize_t, c_uint, result=c_void_p)
        self.memory_barrier = load("MemoryBarrier")
        self.query_counter = load("QueryCounter")
        self.tex_buffer = quick("TexBuffer")
        self.use_program = quick("UseProgram")
        self.wait_sync = load("WaitSync", c_void_p, c_uint, c_uint64)


def generate(function: Callable[..., None]) -> int:
    """One name from a glGen function."""
    name = c_uint()
    function(1, ctypes.byref(name))
    return name.value


def delete(function: Callable[..., None], name: int) -> None:
    """Gives one name to a glDelete function."""
    function(1, ctypes.byref(c_uint(name)))
