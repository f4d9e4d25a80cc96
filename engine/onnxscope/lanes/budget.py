"""The memory budget."""

import ctypes
import math
import mmap
import os
import re
import sys
import tempfile
from collections.abc import Callable, Hashable
from functools import cache, cached_property
from pathlib import Path
from typing import IO, Any

import numpy as np

from onnxscope.errors import InputError

_UNITS = {"": 0, "k": 10, "m": 20, "g": 30, "t": 40}
_STATM = Path("/proc/self/statm")
_LOOK, _HOLES = 8 << 20, 64 << 20
"""Bytes stored between two looks at the process's size, and how far that may outgrow them."""


def parse(size: str | int | None, what: str = "The memory budget") -> int:
    """Bytes, from a number of them or from text such as `512MB`. None is a quarter of the machine's, up to 4 GB."""
    if size is None:
        physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") if hasattr(os, "sysconf") else 8 << 30
        return min(physical // 4, 4 << 30)
    match = re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*([kmgt]?)(?:i?b)?\s*", str(size), re.IGNORECASE)
    if not match:
        raise InputError(f"{what} {size!r} is not a size such as 512MB or 4GB.")
    return int(float(match[1]) * (1 << _UNITS[match[2].lower()]))


class Spill:
    """Keeps tensors in a temporary file. Strings, sequences and maps stay in memory."""

    def __init__(self) -> None:
        self._kept: dict[Hashable, Any] = {}

    @cached_property
    def _file(self) -> IO[bytes]:
        return tempfile.TemporaryFile()

    def put(self, key: Hashable, value: Any) -> None:
        if key not in self._kept and isinstance(value, np.ndarray) and value.dtype != object:
            start = self._file.seek(0, os.SEEK_END)
            self._file.write(value.reshape(-1).view(np.uint8).data)
            value = start, value.dtype, value.shape
        self._kept.setdefault(key, value)

    def get(self, key: Hashable) -> Any:
        if not isinstance(kept := self._kept[key], tuple):
            return kept
        start, dtype, shape = kept
        self._file.seek(start)
        return np.frombuffer(self._file.read(math.prod(shape) * dtype.itemsize), dtype).reshape(shape)

    def close(self) -> None:
        if "_file" in vars(self):
            self._file.close()


class Heap:
    """Gives the holes in glibc's heap back to the system.

    Dropped tensors leave some. So do a kernel's temporaries: an aligned block does not fit the hole that one of its
    own size has left between kept tensors, and an fp16 decoder would grow by a megabyte at each product.
    """

    def __init__(self) -> None:
        self._unseen = 0
        self._least = math.inf
        """What the process has held beyond the kept tensors, since the holes were last returned."""

    def grown(self, by: int, kept: int) -> None:
        """A call has stored `by` bytes in the host's memory, which makes `kept` in all."""
        self._unseen += by + _LOOK // 64
        if self._unseen >= _LOOK and (trim := _malloc_trim()):
            self._unseen, beyond = 0, _resident() - kept
            if beyond > self._least + _HOLES:
                trim(0)
                self._least = beyond = _resident() - kept
            self._least = min(self._least, beyond)


@cache
def _malloc_trim() -> Callable[[int], int] | None:
    return getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" and _STATM.exists() else None


def _resident() -> int:
    """Less mapped files, such as weights."""
    resident, shared = map(int, os.pread(_statm(os.getpid()), 256, 0).split()[1:3])
    return (resident - shared) * mmap.PAGESIZE


@cache
def _statm(process: int) -> int:
    """It stays open, as opening it takes as long as a step. A forked process needs its own."""
    return os.open(_STATM, os.O_RDONLY)
