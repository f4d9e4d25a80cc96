"""What the user typed for a lane, parsed once."""

from dataclasses import dataclass
from pathlib import Path

from onnxscope.errors import InputError
from onnxscope.lanes.registry import CHOICES, KINDS, Capabilities


@dataclass(frozen=True)
class LaneSpec:
    name: str
    target: str = ""

    @staticmethod
    def parse(words: "str | LaneSpec") -> "LaneSpec":
        if isinstance(words, LaneSpec):
            return words
        name, _, target = words.partition(":")
        if name not in KINDS or (target and not KINDS[name].target):
            raise InputError(f"There is no backend {words!r}. Choose one of: {CHOICES}.")
        return LaneSpec(name, target)

    @staticmethod
    def of_dump(path: str) -> "LaneSpec":
        return LaneSpec("file", path)

    @property
    def can(self) -> Capabilities:
        return KINDS[self.name].can

    @property
    def is_file(self) -> bool:
        """Its target may be a path."""
        return KINDS[self.name].target == "PATH"

    def __str__(self) -> str:
        return f"{self.name}:{self.target}" if self.target else self.name


CPU, GPU = LaneSpec("cpu"), LaneSpec("gpu")


def label(name: str) -> str:
    """What the window calls a lane. A dump goes by its file's name. A recording's lane may be of an unknown kind."""
    try:
        spec = LaneSpec.parse(name)
    except InputError:
        return name
    return (KINDS[spec.name].label or name) if spec.can.any_inputs else Path(spec.target).name


def default_b(*, twin: bool) -> LaneSpec:
    """A second model runs on the CPU, so that every difference is the model's."""
    return CPU if twin else GPU
