"""What every backend offers to a lane."""

from collections.abc import Iterable, Sequence
from enum import StrEnum
from typing import Protocol

from msgspec import Struct

from onnxscope.model import Node
from onnxscope.tensors import Array, Precision, Value

HOST_ELEMENTS = 1024
"""Up to this size, a tensor that comes only from constants and shapes is shape arithmetic, and stays on the host."""


class Placement(StrEnum):
    """Where a step really ran."""

    CPU = "cpu"
    GPU = "gpu"
    HOST = "host"
    """Small shape arithmetic, which a GPU lane does on the CPU by design."""
    FALLBACK = "fallback"
    """The GPU could not run the node. This never counts as the GPU agreeing with the CPU."""
    SUPPLIED = "supplied"
    """Computed elsewhere, and so not timed: read from a dump, or from a fused run."""


class Timing(Struct, frozen=True, gc=False):
    """In seconds."""

    kernel: float = 0.0
    compile: float = 0.0
    """Building shader programs, or onnxruntime's model of the node."""
    transfer: float = 0.0
    """Uploads, read-backs and packing of weights."""

    def __add__(self, other: "Timing") -> "Timing":
        return Timing(self.kernel + other.kernel, self.compile + other.compile, self.transfer + other.transfer)

    @staticmethod
    def total(timings: Iterable["Timing"]) -> "Timing":
        kernel = compiling = transfer = 0.0
        for timing in timings:
            kernel, compiling, transfer = kernel + timing.kernel, compiling + timing.compile, transfer + timing.transfer
        return Timing(kernel, compiling, transfer)

    def settled(self) -> "Timing":
        """A GPU's time may be read from it only when asked for, on its own thread. This is the same time, read."""
        return self


UNCHANGED = "skipped, as its inputs are unchanged"


class Execution(Struct, frozen=True, gc=False):
    """How a node ran."""

    placement: Placement
    timing: Timing = Timing()
    reason: str = ""
    """Why it fell back, or why it did not run in the backend's usual way."""
    shaders: tuple[str, ...] = ()
    """The GLSL that ran."""

    @property
    def timed(self) -> bool:
        return self.placement is not Placement.SUPPLIED and self.reason != UNCHANGED


Result = tuple[Sequence[Value], Execution]


class Backend(Protocol):
    precision: Precision
    placement: Placement
    """Where its nodes normally run."""

    @property
    def description(self) -> str:
        """The runtime or the device."""

    def hold(self, array: Array, *, constant: bool = False) -> Value:
        """An input or a weight as this backend computes with it: in its precision, and bound for its device."""

    def run(self, node: Node, inputs: Sequence[Value]) -> Result:
        """One value for each of `node.inputs` and of `node.outputs`, None if omitted. Raises NodeError."""

    def wake(self) -> None:
        """Brings its device up to full speed, before runs that are to be timed."""

    def close(self) -> None: ...
