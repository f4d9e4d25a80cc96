"""The memory budget."""

import ctypes
import os
import re
import sys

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


def return_free_pages() -> None:
    """glibc keeps the holes that dropped tensors leave in its heap, which can nearly double the process's size."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
