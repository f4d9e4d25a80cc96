"""What passes between the two processes: a line of JSON through a pipe, and its tensors through shared memory."""

from __future__ import annotations

import json
import math
import mmap
import os
from typing import IO, Any

import numpy as np

_MARK = b"\x1e"
"""Starts a message. An environment may print things of its own as it starts."""
TICK = b"\0"
"""May come anywhere in a pipe, even within a message, and means nothing."""
_ALIGNMENT = 64


def send(pipe: IO[bytes], message: Any) -> None:
    pipe.write(_MARK + json.dumps(message).encode() + b"\n")
    pipe.flush()


class Inbox:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._unread = bytearray()

    def poll(self) -> bytes | None:
        """Waits for the next message or tick. Raises EOFError when the pipe has closed."""
        if not (data := os.read(self._descriptor, 1 << 16)):
            raise EOFError
        self._unread += data.replace(TICK, b"")
        while b"\n" in data and b"\n" in self._unread:
            line, _, self._unread = self._unread.partition(b"\n")
            if _MARK in line:
                return bytes(line.rpartition(_MARK)[2])
        return None


class Arena:
    """A file that both processes map, and use in turn. It only grows."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._map: mmap.mmap | bytearray = bytearray()
        self.end = 0
        """Where the next tensor is put."""

    def put(self, value: Any, placed: dict[int, Any] | None = None) -> Any:
        """The JSON that stands for a value. `placed` has that of values which are there already, by their ids."""
        if placed and id(value) in placed:
            return placed[id(value)]
        if value is None:
            return None
        if isinstance(value, list):
            return [self.put(item) for item in value]
        if isinstance(value, dict):
            return {"map": [np.array(list(part)).tolist() for part in (value, value.values())]}
        array = np.asarray(value)
        if array.dtype.kind in "OSU":
            texts = [item.decode(errors="replace") if isinstance(item, bytes) else item for item in array.flat]
            if not all(isinstance(item, str) for item in texts):
                raise TypeError(f"a {type(value).__name__} is not a tensor")
            return {"shape": array.shape, "texts": texts}
        start, name = self.end, _name(array.dtype)
        self.end += array.nbytes + -array.nbytes % _ALIGNMENT
        if self.end > len(self._map) and self.end > os.fstat(self._descriptor).st_size:
            os.lseek(self._descriptor, self.end * 2, os.SEEK_SET)  # Windows cannot truncate a file that is mapped.
            os.write(self._descriptor, b"\0")
        entry = {"shape": array.shape, "type": name, "at": start}
        self._view(entry)[...] = array
        return entry

    def get(self, entry: Any, *, copy: bool) -> Any:
        if entry is None:
            return None
        if isinstance(entry, list):
            return [self.get(item, copy=copy) for item in entry]
        if "map" in entry:
            return dict(zip(*entry["map"], strict=True))
        if "texts" in entry:
            return np.array(entry["texts"], object).reshape(entry["shape"])
        return self._view(entry).copy() if copy else self._view(entry)

    def _view(self, entry: Any) -> Any:
        dtype, count = np.dtype(entry["type"]), math.prod(entry["shape"])
        if entry["at"] + count * dtype.itemsize > len(self._map):
            self._map = mmap.mmap(self._descriptor, 0)  # Views keep the old mapping alive.
        return np.frombuffer(self._map, dtype, count, entry["at"]).reshape(entry["shape"])


def _name(dtype: np.dtype[Any]) -> str:
    """numpy's own types have a code, which is quick. bfloat16 and its kin have only a name."""
    return dtype.str if dtype.type.__module__ == "numpy" else dtype.name
