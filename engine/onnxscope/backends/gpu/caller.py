"""Gives a thread its own OpenGL context back, or its later calls would silently act on the engine's buffers."""

import ctypes
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import c_void_p
from typing import Any

_DRAW, _READ = 0x3059, 0x305A

crossings = 0
"""How often an API call has begun or ended. Only then can another context become current."""


@contextmanager
def preserving_context() -> Iterator[None]:
    """Only for EGL, which the headless engine uses on Linux."""
    global crossings
    crossings += 1
    egl = _loaded_egl()
    context = egl and egl.eglGetCurrentContext()
    saved = context and (egl.eglGetCurrentDisplay(), *map(egl.eglGetCurrentSurface, (_DRAW, _READ)), context)
    try:
        yield
    finally:
        crossings += 1
        if saved and egl.eglGetCurrentContext() != context:
            egl.eglMakeCurrent(*map(c_void_p, saved))


def _loaded_egl() -> Any:
    if sys.platform != "linux":
        return None
    try:
        egl = ctypes.CDLL("libEGL.so.1", os.RTLD_NOLOAD)
    except OSError:
        return None
    for function in (egl.eglGetCurrentContext, egl.eglGetCurrentDisplay, egl.eglGetCurrentSurface):
        function.restype = c_void_p
    return egl
