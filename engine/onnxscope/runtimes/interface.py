"""What a runtime offers. Node-by-node, whole and cut-down runs are all made of this."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any

Options = Mapping[str, str]
OWN: Options = MappingProxyType({})
"""No change to the lane's own options."""
Feeds = Mapping[str, Any]
"""In the order of the graph's inputs."""
Compiled = Callable[[Feeds], tuple[Sequence[Any], float]]
"""Gives the results in the order of the graph's outputs, and the seconds that they took."""
Source = bytes | str
"""A serialised model, or the path of one that is too large for that."""


class Unusable(Exception):
    """The lane asks for a package, a target or an option that is not there."""


class NoDevice(Exception):
    """The runtime is installed, but has nothing to run on."""


class Declined(Exception):
    """Through no fault of the runtime's: it leaves this node to the CPU, or cannot be handed these types."""


@dataclass(frozen=True)
class Facts:
    description: str
    on_gpu: bool = False
    precision: str = "f32"
    """What it really computes float32 tensors in: f32, tf32, f16 or bf16."""
    exact: Options = field(default_factory=dict)
    """The options that make that f32, if it is not and any do."""
    by_default: bool = True
    """The user has not asked for that precision."""
    switches: Sequence[Options] = ()
    """Options that may cure a fault, the least costly first."""
    optimisers: Sequence[str] = ()
    """What `disable=NAME+NAME` can turn off."""
    times_copies: bool = False
    """A run's time includes the copies to and from the device."""
    profiles: bool = True
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class Kernel:
    """One step of a whole run, as the runtime's profiler tells it."""

    op: str
    names: Sequence[str]
    """Of the model's nodes or tensors that it stands for, as far as the runtime still knows them."""
    seconds: Sequence[float]
    """In each run."""
    on_device: bool = True


class Runtime(ABC):
    facts: Facts

    @abstractmethod
    def __init__(self, target: str, options: Options, probe: Callable[[Compiled], float], sample: Source) -> None:
        """`sample` is a matrix product to try the options on. `probe` runs that, and gives its relative error."""

    @staticmethod
    def installed() -> tuple[str, list[str]]:
        """The version and the place of the module that is really imported, and its targets."""
        return "", []

    @abstractmethod
    def compile(self, model: Source, options: Options, op: str = "") -> Compiled:
        """With `op`, the model is one node of that operator, and hundreds like it may be held at once."""

    def profile(self, model: Source, options: Options, feeds: Feeds, runs: int) -> list[Kernel]:
        """In running order. Only if its facts say that it `profiles`."""
        return []
