"""What the user typed for a lane, `NAME[:TARGET][,OPTION=VALUE]...`, parsed once."""

import math
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from onnxscope.errors import InputError
from onnxscope.lanes.registry import CHOICES, FUSED, KINDS, Capabilities, Runtime

_OPTION = re.compile(r"\s*,\s*([\w.]+)\s*=\s*")
"""Any other comma belongs to a path or a value."""


@dataclass(frozen=True)
class LaneSpec:
    name: str
    target: str = ""
    options: tuple[tuple[str, str], ...] = ()

    @staticmethod
    def parse(words: "str | LaneSpec") -> "LaneSpec":
        if isinstance(words, LaneSpec):
            return words
        name, rest = (re.split("(?=[:,])", str(words), maxsplit=1) + [""])[:2]  # noqa: RUF005
        kind, name = KINDS.get(name.strip()), name.strip()
        if not kind or (rest.startswith(":") and not kind.target):
            raise InputError(f"There is no backend {words!r}. Choose one of: {CHOICES}.")
        if not kind.runtime:
            if rest.startswith(","):
                raise InputError(f"{name} takes no options, but was given {rest[1:]!r}.")
            return LaneSpec(name, rest[1:])
        rest = rest.removeprefix(":")
        # A file's name may itself look like one with options.
        ends = (len(rest), *reversed([option.start() for option in _OPTION.finditer(rest)]))
        end = next((end for end in ends if kind.target == "PATH" and os.path.isfile(rest[:end])), ends[-1])  # noqa: PTH113
        target, pairs = rest[:end].strip(), _OPTION.split(rest[end:].rstrip(", "))[1:]
        if kind.target != "PATH" and "," in (target := target.rstrip(",")):
            raise InputError(f"An option of {name} is written NAME=VALUE, not {target.partition(',')[2]!r}.")
        if twice := [key for key in pairs[::2] if pairs[::2].count(key) > 1]:
            raise InputError(f"{words} gives {twice[0]} twice.")
        spec = LaneSpec(name, target, tuple(zip(pairs[::2], pairs[1::2], strict=True)))
        _ = spec.timeout
        return spec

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

    @property
    def code(self) -> list[Path]:
        """For the user's own engine, the Python files beside it and in the packages there, which it may import."""
        if not (self.runtime and self.runtime.module == "module"):
            return []
        file = Path(self.target).expanduser()
        folder = file.parent if file.is_file() else Path()
        packages = [folder / self.target.partition(".")[0], *(each.parent for each in folder.glob("*/__init__.py"))]
        inside = (each for package in packages[file.is_file() :] for each in package.rglob("*.py"))
        return [*folder.glob("*.py"), *inside]

    @property
    def runtime(self) -> Runtime | None:
        return KINDS[self.name].runtime

    @property
    def fused(self) -> "LaneSpec":
        """The same runtime, running the whole model at once. Any other lane stays as it is."""
        return replace(self, name=self.name.removesuffix(FUSED) + FUSED) if self.runtime else self

    @property
    def stepped(self) -> "LaneSpec":
        """The same runtime, node by node."""
        return replace(self, name=self.name.removesuffix(FUSED))

    @property
    def timeout(self) -> float:
        words = dict(self.options).get("timeout", "inf")
        if not re.fullmatch(r"inf|(?=.*[1-9])\d*\.?\d+ ?s?", words):
            raise InputError(f"timeout is a number of seconds, such as timeout=30, not {words!r}.")
        return math.inf if words == "inf" else float(words.rstrip("s"))

    def __str__(self) -> str:
        return ",".join([f"{self.name}:{self.target}" if self.target else self.name, *spelled(dict(self.options))])


def spelled(options: Mapping[str, str]) -> list[str]:
    return [f"{key}={value}" for key, value in options.items()]


CPU, GPU = LaneSpec("cpu"), LaneSpec("gpu")


def label(name: str) -> str:
    """What the window calls a lane. A dump goes by its file's name. A recording's lane may be of an unknown kind."""
    try:
        spec = LaneSpec.parse(name)
    except InputError:
        return name
    if not spec.can.any_inputs:
        return Path(spec.target).name
    return KINDS[spec.name].label or str(replace(spec, target=Path(spec.target).name))


def default_b(*, twin: bool) -> LaneSpec:
    """A second model runs on the CPU, so that every difference is the model's."""
    return CPU if twin else GPU
