"""Makes GPU buffers and reuses them, since making one costs fifty times what a dispatch does."""

import ctypes
from collections import defaultdict, deque
from dataclasses import dataclass
from functools import lru_cache

import moderngl

from onnxscope.backends.gpu import gl
from onnxscope.backends.gpu.errors import Unsupported

IDLE_BYTES = 256 << 20

_FEW_BYTES = 8 << 20
_SPARSE_FROM = 128 << 20
"""On NVIDIA a kernel that touches over 512 MB of plain buffers gets half the bandwidth, and on sparse ones all of it.
But they take 0.8 ms a megabyte to make, fifteen times as long."""
_SPARSE_NEEDS = {"GL_ARB_sparse_buffer", "GL_NVX_gpu_memory_info"}


@dataclass(frozen=True, slots=True, eq=False)
class Buffer:
    name: int
    size: int


class Pool:
    def __init__(self, context: moderngl.Context, functions: gl.Functions) -> None:
        self.limit = IDLE_BYTES
        """How many bytes of idle buffers to keep."""
        self.frugal = False
        """It frees nearly all of them before it makes another."""
        self.allocated = 0
        """Bytes in all buffers, idle or not."""
        self.idle = 0
        self.returned: deque[Buffer] = deque()
        """Where to give a buffer back. Safe on any thread, as a view may be the last to hold a tensor."""
        self.sparse = context.info["GL_VENDOR"].startswith("NVIDIA") and context.extensions >= _SPARSE_NEEDS
        self._context = context
        self._gl = functions
        self._free: defaultdict[int, list[Buffer]] = defaultdict(list)

    def take(self, size: int) -> Buffer:
        """A buffer with any contents. The size must come from `capacity`."""
        if self.returned:
            self._collect()
        if free := self._free[size]:
            self.idle -= size
            buffer = free.pop()
            if self.idle > self.limit:
                self.trim(self.limit)
            return buffer
        # Where memory is short it must be plain: a page that a sparse one lacked would drop writes silently.
        roomy = self.sparse and size >= _SPARSE_FROM and self._free_bytes() > 2 * size
        for keep, sparse in ((_FEW_BYTES if self.frugal else self.limit, roomy), (0, False)):
            self.trim(keep)
            if made := self._make(size, sparse):
                return made
        raise Unsupported(f"the GPU has no memory for another {size:,} bytes")

    def trim(self, keep: int = 0) -> None:
        """Frees idle buffers, largest first, until at most `keep` bytes are idle."""
        self._collect()
        if self.idle > keep:
            for size, free in sorted(self._free.items(), reverse=True):
                while free and self.idle > keep:
                    self._delete(free.pop())
                    self.idle -= size

    def _make(self, size: int, sparse: bool) -> Buffer | None:
        buffer = Buffer(gl.generate(self._gl.gen_buffers), size)
        self.allocated += size
        self._gl.bind_buffer(gl.COPY_BUFFER, buffer.name)
        if sparse:
            self._gl.buffer_storage(gl.COPY_BUFFER, size, None, gl.SPARSE_STORAGE | gl.DYNAMIC_STORAGE)
            self._gl.commit_pages(gl.COPY_BUFFER, 0, size, True)
        else:
            self._gl.buffer_data(gl.COPY_BUFFER, size, None, gl.STATIC_DRAW)
        if self._context.error == "GL_NO_ERROR":
            return buffer
        self._delete(buffer)
        return None

    def _free_bytes(self) -> int:
        kilobytes = ctypes.c_int()
        self._gl.get_integer(gl.FREE_VIDEO_MEMORY, ctypes.byref(kilobytes))
        return kilobytes.value << 10

    def _delete(self, buffer: Buffer) -> None:
        gl.delete(self._gl.delete_buffers, buffer.name)
        self.allocated -= buffer.size

    def _collect(self) -> None:
        while self.returned:
            buffer = self.returned.popleft()
            self._free[buffer.size].append(buffer)
            self.idle += buffer.size


@lru_cache(4096)
def capacity(nbytes: int) -> int:
    """The size of a buffer for this many bytes. Sizes come in eight classes for each power of two.

    They are odd multiples of 256, because llvmpipe compiles a program anew according to whether each texel buffer's
    size is a power of two or a multiple of 64 KB, which for a matrix product takes a second each time.
    """
    step = 1 << max(nbytes.bit_length() - 4, 8)
    return max(-(-nbytes // step), 2) * step | 256
