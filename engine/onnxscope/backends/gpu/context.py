"""Each thread's device: on the context that the window gave it, or else on a headless one."""

import sys
import threading
from collections.abc import Callable
from typing import Any

import moderngl

from onnxscope.backends.gpu.device import Device
from onnxscope.errors import DeviceError

_thread = threading.local()


def current_device() -> Device:
    """This thread's device, made current. It lives as long as the thread, so its programs serve every model."""
    device: Device | None = getattr(_thread, "device", None)
    if device is None:
        if failure := getattr(_thread, "failure", ""):
            raise DeviceError(failure)
        device = _thread.device = _headless()
    device.activate(surely=True)
    return device


def attach(address_of: Callable[[str], int]) -> Device:
    """Makes this thread's device on the context that is current in it. The caller keeps that context current."""
    device = _thread.device = Device(wrap(address_of), address_of, headless=False)
    return device


def detach(failure: str = "") -> None:
    """Releases this thread's device. With a `failure`, asking for another raises that instead of going headless."""
    if device := getattr(_thread, "device", None):
        device.close()
    _thread.device, _thread.failure = None, failure


def wrap(address_of: Callable[[str], int], require: int = 430) -> moderngl.Context:
    """moderngl on a context that someone else made. Its own detection fails on EGL and is global to the process."""
    return _create(require=require, context=_Loader(address_of))


class _Loader:
    def __init__(self, address_of: Callable[[str], int]) -> None:
        self.load_opengl_function = address_of

    def __enter__(self) -> None: ...

    def __exit__(self, *_: object) -> None: ...

    def release(self) -> None: ...


def _headless() -> Device:
    # Naming the libraries spares the development packages, which hold the unversioned names.
    egl = {"backend": "egl", "libgl": "libGL.so.1", "libegl": "libEGL.so.1"} if sys.platform == "linux" else {}
    context = _create(require=430, standalone=True, **egl)
    native: Any = context
    return Device(context, native.mglo._context.load_opengl_function, headless=True)


def _create(**settings: Any) -> moderngl.Context:
    try:
        return moderngl.create_context(**settings)
    except Exception as error:  # glcontext raises plain Exception
        raise DeviceError(
            f"OpenGL 4.3 is not available ({error}), so the gpu backends cannot run. Use the lane cpu or ort-fused, "
            "or a provider of onnxruntime's such as ort:CoreML or ort:WebGPU. `onnxscope doctor` lists them."
        ) from error
