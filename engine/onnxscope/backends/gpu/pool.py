"""Reuses GPU buffers, since making one costs fifty times what a dispatch does."""

from collections import defaultdict, deque
from functools import lru_cache

import moderngl

from onnxscope.backends.gpu.errors import Unsupported

IDLE_BYTES = 256 << 20


class Pool:
    def __init__(self, context: moderngl.Context) -> None:
        self.limit = IDLE_BYTES
        """How many bytes of idle buffers to keep."""
        self.allocated = 0
        """Bytes in all buffers, idle or not."""
        self.idle = 0
        self._context = context
        self._free: defaultdict[int, list[moderngl.Buffer]] = defaultdict(list)
        self._returned: deque[moderngl.Buffer] = deque()

    def take(self, nbytes: int) -> moderngl.Buffer:
        """A buffer of at least this size, with any contents. Its size is a multiple of 256, and never zero."""
        if self._returned:
            self._collect()
        size = capacity(nbytes)
        if free := self._free[size]:
            self.idle -= size
            buffer = free.pop()
            if self.idle > self.limit:
                self.trim(self.limit)
            return buffer
        for keep in (self.limit, 0):
            self.trim(keep)
            buffer = self._context.buffer(reserve=size)
            if self._context.error == "GL_NO_ERROR":
                self.allocated += size
                return buffer
            buffer.release()
        raise Unsupported(f"the GPU has no memory for another {size:,} bytes")

    def give_back(self, buffer: moderngl.Buffer) -> None:
        """Safe on any thread, as a view may be the last to hold a tensor."""
        self._returned.append(buffer)

    def trim(self, keep: int = 0) -> None:
        """Frees idle buffers, largest first, until at most `keep` bytes are idle."""
        self._collect()
        if self.idle > keep:
            for size, free in sorted(self._free.items(), reverse=True):
                while free and self.idle > keep:
                    free.pop().release()
                    self.idle -= size
                    self.allocated -= size

    def _collect(self) -> None:
        while self._returned:
            buffer = self._returned.popleft()
            self._free[buffer.size].append(buffer)
            self.idle += buffer.size


@lru_cache(4096)
def capacity(nbytes: int) -> int:
    """Sizes come in eight classes for each power of two, and are odd multiples of 256.

    llvmpipe compiles a program anew according to whether each texel buffer's size is a power of two or a multiple of
    64 KB, which for a matrix product takes a second each time.
    """
    step = 1 << max(nbytes.bit_length() - 4, 8)
    return max(-(-nbytes // step), 2) * step | 256
