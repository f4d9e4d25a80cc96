"""A step debugger for ONNX models. The names below are the public API; the subpackages are internal."""

from typing import TYPE_CHECKING, Any

from onnxscope.errors import DeviceError, FallbackError, InputError, NodeError, OnnxscopeError

if TYPE_CHECKING:
    from onnxscope.api import Debugger, compare, run

__all__ = ["Debugger", "DeviceError", "FallbackError", "InputError", "NodeError", "OnnxscopeError", "compare", "run"]
__version__ = "0.1.0"


def __getattr__(name: str) -> Any:
    """Loads numpy and onnx on first use, so that `onnxscope --help` need not."""
    if name in __all__:
        from onnxscope import api

        return getattr(api, name)
    raise AttributeError(f"module 'onnxscope' has no attribute {name!r}")
