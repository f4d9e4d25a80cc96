"""The OpenGL calls that moderngl lacks, or makes while holding the GIL.

ctypes releases the GIL around a call, so the window keeps drawing while a dispatch, a wait or a large copy runs.
"""

import ctypes
from collections.abc import Callable
from ctypes import c_int, c_ssize_t, c_uint, c_uint64, c_void_p
from typing import Any

BUFFER_TEXTURE = 0x8C2A
COPY_BUFFER = 0x8F36
QUERY_RESULT = 0x8866
RGBA32F = 0x8814
STORAGE_BUFFER = 0x90D2
TEXTURE0 = 0x84C0
TIMESTAMP = 0x8E28
SYNC_GPU_COMMANDS_COMPLETE = 0x9117
TIMEOUT_IGNORED = 0xFFFFFFFFFFFFFFFF
TENSOR_BARRIERS = 0x2000 | 0x0200 | 0x0008
"""Storage blocks, buffer copies and texel fetches: every way in which a tensor is read."""


class Functions:
    """Valid in the context whose loader made it."""

    def __init__(self, address_of: Callable[[str], int]) -> None:
        convention = getattr(ctypes, "WINFUNCTYPE", ctypes.CFUNCTYPE)

        def load(name: str, *arguments: Any, result: Any = None) -> Any:
            return convention(result, *arguments)(address_of(f"gl{name}"))

        self.active_texture = load("ActiveTexture", c_uint)
        self.bind_buffer = load("BindBuffer", c_uint, c_uint)
        self.bind_buffer_base = load("BindBufferBase", c_uint, c_uint, c_uint)
        self.bind_texture = load("BindTexture", c_uint, c_uint)
        self.buffer_sub_data = load("BufferSubData", c_uint, c_ssize_t, c_ssize_t, c_void_p)
        self.client_wait_sync = load("ClientWaitSync", c_void_p, c_uint, c_uint64, result=c_uint)
        self.delete_sync = load("DeleteSync", c_void_p)
        self.dispatch_compute = load("DispatchCompute", c_uint, c_uint, c_uint)
        self.fence_sync = load("FenceSync", c_uint, c_uint, result=c_void_p)
        self.finish = load("Finish")
        self.flush = load("Flush")
        self.gen_queries = load("GenQueries", c_int, c_void_p)
        self.gen_textures = load("GenTextures", c_int, c_void_p)
        self.get_buffer_sub_data = load("GetBufferSubData", c_uint, c_ssize_t, c_ssize_t, c_void_p)
        self.get_query = load("GetQueryObjectui64v", c_uint, c_uint, c_void_p)
        self.memory_barrier = load("MemoryBarrier", c_uint)
        self.query_counter = load("QueryCounter", c_uint, c_uint)
        self.tex_buffer = load("TexBuffer", c_uint, c_uint, c_uint)
        self.use_program = load("UseProgram", c_uint)
        self.wait_sync = load("WaitSync", c_void_p, c_uint, c_uint64)


def generate(function: Callable[..., None]) -> int:
    """One name from a glGen function."""
    name = c_uint()
    function(1, ctypes.byref(name))
    return name.value
