"""A file's bytes as they are now, whatever is written to the file later.

A plain mapping would change with the file, kill the process once the file is shorter, and on Windows lock out the
exporter. So a small file is read. A large one is mapped in place only where Linux will hold a writer back until we have
moved to a copy, and is otherwise copied at once.
"""

import ctypes
import mmap
import os
import shutil
import signal
import sys
import tempfile
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

import numpy as np

_MAP_FIXED = 0x10
_POLL = 0.2


def snapshot(path: Path, room: int) -> mmap.mmap | bytes:
    """It is read into memory if it has no more than `room` bytes."""
    with path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        if not size:
            return b""
        if size <= room:
            data = mmap.mmap(-1, size)
            if file.readinto(data) < size:
                raise OSError(0, "it is being written")
            return data
        if leased := _leased(file):
            return leased
        if not os.access(path, os.W_OK):  # Someone else's, or on a read-only disk: not what the user exports to.
            return _mapped(file)
        with _copy(file) as copy:
            return _mapped(copy)


def _mapped(file: IO[bytes]) -> mmap.mmap:
    return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


@contextmanager
def _copy(file: IO[bytes]) -> Iterator[IO[bytes]]:
    with tempfile.TemporaryFile() as copy:
        try:
            shutil.copyfileobj(file, copy, 1 << 22)
            copy.flush()
        except OSError as error:
            raise OSError(0, f"{error.strerror} for a copy in {tempfile.gettempdir()}; set TMPDIR") from error
        yield copy


if sys.platform == "linux":
    import fcntl

    def _leased(file: IO[bytes]) -> mmap.mmap | None:
        try:
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)  # which is ignored, where the default would kill
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        except OSError:
            return None
        data = _mapped(file)
        threading.Thread(target=_guard, args=(os.dup(file.fileno()), weakref.ref(data)), daemon=True).start()
        return data

    def _guard(descriptor: int, mapping: "weakref.ref[mmap.mmap]") -> None:
        """When a writer is waiting, puts a copy at the mapping's own address, and then lets the writer in."""
        with os.fdopen(descriptor, "rb") as file:
            while mapping() is not None and fcntl.fcntl(file, fcntl.F_GETLEASE) == fcntl.F_RDLCK:
                time.sleep(_POLL)
            if (data := mapping()) is None:
                return
            with suppress(OSError), _copy(file) as copy:
                if copy.tell() == len(data):
                    address, size = map(ctypes.c_size_t, (np.frombuffer(data, np.uint8).ctypes.data, len(data)))
                    flags = mmap.MAP_SHARED | _MAP_FIXED
                    ctypes.CDLL(None).mmap(address, size, mmap.PROT_READ, flags, copy.fileno(), ctypes.c_long(0))
            with suppress(OSError):  # It has lapsed, if the copy took longer than the kernel allows.
                fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_UNLCK)

else:

    def _leased(file: IO[bytes]) -> mmap.mmap | None:
        return None
