"""The GPU's operators. Each is one function: inputs positional, attributes as keywords with the spec's defaults."""

import importlib
import inspect
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

from onnxscope.backends.gpu.tensor import GpuTensor
from onnxscope.model import Node

Function = TypeVar("Function", bound=Callable[..., GpuTensor | Sequence[GpuTensor | None]])


@dataclass(frozen=True)
class Kernel:
    function: Callable[..., Any]
    since: int
    host_inputs: frozenset[int]
    """Positions of the inputs that it takes as numpy arrays."""
    keywords: frozenset[str]


_KERNELS: dict[str, list[Kernel]] = {}


def op(
    name: str, *, since: int = 1, host: Sequence[str] = (), forwards: Callable[..., Any] | None = None
) -> Callable[[Function], Function]:
    """Registers `function(gpu, *inputs, **attributes)` for opsets from `since` up to the next one registered.

    The parameters named in `host` arrive as numpy arrays, and omitted optional inputs as None. A keyword `opset` is
    given the node's opset, and `outputs` a tuple that says which of its outputs are wanted. A function that passes its
    `**attributes` on to another names that one in `forwards`.
    """

    def register(function: Function) -> Function:
        inputs = list(inspect.signature(function).parameters)[1:]
        parameters = inspect.signature(forwards or function).parameters
        keywords = frozenset(key for key, parameter in parameters.items() if parameter.kind is parameter.KEYWORD_ONLY)
        versions = _KERNELS.setdefault(name, [])
        versions.append(Kernel(function, since, frozenset(map(inputs.index, host)), keywords))
        versions.sort(key=lambda kernel: -kernel.since)
        return function

    return register


@cache
def kernels() -> Mapping[str, list[Kernel]]:
    """Each operator's kernels, newest first."""
    package = importlib.import_module("onnxscope.backends.gpu.ops")
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        importlib.import_module(module.name)
    return _KERNELS


def find(node: Node) -> Kernel | None:
    return next((kernel for kernel in kernels().get(node.kind, ()) if kernel.since <= node.opset), None)
