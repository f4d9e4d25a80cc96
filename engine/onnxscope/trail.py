"""Which node is running, kept in a file, so that it can be named after native code has killed the process.

The file is mapped: a mark costs no system call, and the system writes it out however the process ends.
"""

import mmap
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

_BYTES = 512
_trails: dict[mmap.mmap, IO[bytes]] = {}


@contextmanager
def keeping(file: IO[bytes]) -> Iterator[None]:
    """`file` is new, and open for reading and writing."""
    os.write(file.fileno(), bytes(_BYTES))
    with mmap.mmap(file.fileno(), _BYTES) as trail:
        _trails[trail] = file
        try:
            yield
        finally:
            del _trails[trail]


def left_in(path: Path) -> str:
    """What was running when the process that kept this trail died, such as `/Div (Div) on cpu`. Empty if no node."""
    return path.read_bytes().partition(b"\0")[0].decode(errors="replace")


def mark(node: object, where: str) -> None:
    for trail in _trails:
        words = f"{node} on {where}\0".encode()[-_BYTES:]
        trail[: len(words)] = words


def litter(path: Path) -> None:
    """Lists, after the mark, a file that is of no use if the process dies."""
    for file in _trails.values():
        with suppress(OSError):
            os.write(file.fileno(), os.fsencode(path) + b"\0")


def clear() -> None:
    """A crash between nodes must not be laid at the last one's door."""
    for trail in _trails:
        trail[0] = 0
