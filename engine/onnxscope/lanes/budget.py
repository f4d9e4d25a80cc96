"""The memory budget."""

import ctypes
import math
import os
import re
import sys
import tempfile
from collections.abc import Hashable
from functools import cached_property
from typing import IO, Any

import numpy as np

from onnxscope.errors import InputError

_UNITS = {"": 0, "k": 10, "m": 20, "g": 30, "t": 40}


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


def return_free_pages() -> None:
    """glibc keeps the holes that dropped tensors leave in its heap, which can nearly double the process's size."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
